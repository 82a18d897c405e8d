package mcp

import "github.com/dari-mcp/dari/internal/jsonx"

// These methods give the values that programs save and print the protocol's
// JSON under encoding/json too, which does not know how to inline Extra.

type (
	plainTool               Tool
	plainResource           Resource
	plainResourceTemplate   ResourceTemplate
	plainPrompt             Prompt
	plainImplementation     Implementation
	plainClientCapabilities ClientCapabilities
	plainServerCapabilities ServerCapabilities
	plainElicitRequest      ElicitRequest
	plainElicitResult       ElicitResult
	plainSamplingRequest    SamplingRequest
	plainSamplingResult     SamplingResult
)

// MarshalJSON implements json.Marshaler.
func (v Tool) MarshalJSON() ([]byte, error) { return jsonx.Marshal((*plainTool)(&v)) }

// UnmarshalJSON implements json.Unmarshaler.
func (v *Tool) UnmarshalJSON(data []byte) error { return jsonx.Unmarshal(data, (*plainTool)(v)) }

// MarshalJSON implements json.Marshaler.
func (v Resource) MarshalJSON() ([]byte, error) { return jsonx.Marshal((*plainResource)(&v)) }

// UnmarshalJSON implements json.Unmarshaler.
func (v *Resource) UnmarshalJSON(data []byte) error {
	return jsonx.Unmarshal(data, (*plainResource)(v))
}

// MarshalJSON implements json.Marshaler.
func (v ResourceTemplate) MarshalJSON() ([]byte, error) {
	return jsonx.Marshal((*plainResourceTemplate)(&v))
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *ResourceTemplate) UnmarshalJSON(data []byte) error {
	return jsonx.Unmarshal(data, (*plainResourceTemplate)(v))
}

// MarshalJSON implements json.Marshaler.
func (v Prompt) MarshalJSON() ([]byte, error) { return jsonx.Marshal((*plainPrompt)(&v)) }

// UnmarshalJSON implements json.Unmarshaler.
func (v *Prompt) UnmarshalJSON(data []byte) error { return jsonx.Unmarshal(data, (*plainPrompt)(v)) }

// MarshalJSON implements json.Marshaler.
func (v Implementation) MarshalJSON() ([]byte, error) {
	return jsonx.Marshal((*plainImplementation)(&v))
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *Implementation) UnmarshalJSON(data []byte) error {
	return jsonx.Unmarshal(data, (*plainImplementation)(v))
}

// MarshalJSON implements json.Marshaler.
func (v ClientCapabilities) MarshalJSON() ([]byte, error) {
	return jsonx.Marshal((*plainClientCapabilities)(&v))
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *ClientCapabilities) UnmarshalJSON(data []byte) error {
	return jsonx.Unmarshal(data, (*plainClientCapabilities)(v))
}

// MarshalJSON implements json.Marshaler.
func (v ServerCapabilities) MarshalJSON() ([]byte, error) {
	return jsonx.Marshal((*plainServerCapabilities)(&v))
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *ServerCapabilities) UnmarshalJSON(data []byte) error {
	return jsonx.Unmarshal(data, (*plainServerCapabilities)(v))
}

// MarshalJSON implements json.Marshaler.
func (v ElicitRequest) MarshalJSON() ([]byte, error) { return jsonx.Marshal((*plainElicitRequest)(&v)) }

// UnmarshalJSON implements json.Unmarshaler.
func (v *ElicitRequest) UnmarshalJSON(data []byte) error {
	return jsonx.Unmarshal(data, (*plainElicitRequest)(v))
}

// MarshalJSON implements json.Marshaler.
func (v ElicitResult) MarshalJSON() ([]byte, error) { return jsonx.Marshal((*plainElicitResult)(&v)) }

// UnmarshalJSON implements json.Unmarshaler.
func (v *ElicitResult) UnmarshalJSON(data []byte) error {
	return jsonx.Unmarshal(data, (*plainElicitResult)(v))
}

// MarshalJSON implements json.Marshaler.
func (v SamplingRequest) MarshalJSON() ([]byte, error) {
	return jsonx.Marshal((*plainSamplingRequest)(&v))
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *SamplingRequest) UnmarshalJSON(data []byte) error {
	return jsonx.Unmarshal(data, (*plainSamplingRequest)(v))
}

// MarshalJSON implements json.Marshaler.
func (v SamplingResult) MarshalJSON() ([]byte, error) {
	return jsonx.Marshal((*plainSamplingResult)(&v))
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *SamplingResult) UnmarshalJSON(data []byte) error {
	return jsonx.Unmarshal(data, (*plainSamplingResult)(v))
}
