// Package bench is the root of the module that measures Dari and tests it against other
// SDKs. It is a module of its own so that Dari's users never depend on those SDKs.
package bench
