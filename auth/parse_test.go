package auth

import (
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestZoneOf(t *testing.T) {
	for want, addrs := range map[zone]string{
		public:   "203.0.113.7 2001:db8::1 64:ff9b::cb00:7107 172.32.0.1",
		private:  "10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 fd12::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::",
		loopback: "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1",
		reserved: "0.0.0.0 0.1.2.3 :: 169.254.169.254 fe80::1%eth0 fd00:ec2::254 100.100.100.200 224.0.0.1 255.255.255.255 64:ff9b::7f00:1 ::127.0.0.1",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if got := zoneOf(netip.MustParseAddr(addr)); got != want {
				t.Errorf("%s is %s, want %s", addr, got, want)
			}
		}
	}
}

func TestPlainName(t *testing.T) {
	for host, want := range map[string]bool{
		"login.example.com": true, "Login.Example.com.": true, "keycloak": true, "1password.com": true,
		"127.1": false, "0x7f000001": false, "017700000001": false, "127.0.0.1.": false, "１２７.０.０.１": false, "a b.com": false, "": false,
	} {
		if plainName(host) != want {
			t.Errorf("plainName(%q) is not %v", host, want)
		}
	}
}

func TestCovers(t *testing.T) {
	server, _ := url.Parse("https://mcp.example.com/team/mcp")
	for resource, want := range map[string]bool{
		"https://mcp.example.com/team/mcp": true, "HTTPS://MCP.example.com:443/team/mcp/": true, "https://mcp.example.com": true,
		"https://mcp.example.com/tea": false, "https://mcp.example.com/team/mcp/x": false, "https://mcp.example.com:8443": false,
		"http://mcp.example.com": false, "https://mcp.example.com.evil.test": false, "https://mcp.example.com#x": false, "": false,
	} {
		if covers(resource, server) != want {
			t.Errorf("covers(%q) is not %v", resource, want)
		}
	}
}

var challenges = map[string]challenge{
	`Bearer`: {bearer: true},
	`bearer Error = "invalid_token" , error_description="say \"no\", scope=x"`: {bearer: true, code: "invalid_token", description: `say "no", scope=x`},
	`Basic realm="Bearer", scope="x", Bearer scope="a  b a"`:                   {bearer: true, scopes: []string{"a", "b"}},
	`Negotiate YII==, Bearer resource_metadata=https://x.test/m?a=b scope=a`:   {bearer: true, metadataURL: "https://x.test/m?a=b", scopes: []string{"a"}},
	`Bearer realm="x", DPoP error="use_dpop_nonce", algs="ES256 PS256"`:        {bearer: true, dpop: true, code: useNonce},
	"Bearer scope=\"a \x1b[2J\", error=\"unfinished\\":                         {bearer: true, scopes: []string{"a"}, code: `unfinished\`},
	`=,="`: {},
}

func TestParseChallenge(t *testing.T) {
	for header, want := range challenges {
		var got challenge
		if got.parse(header); !reflect.DeepEqual(got, want) {
			t.Errorf("%s\n got %+v\nwant %+v", header, got, want)
		}
	}
}

// Whatever was read survives being written as a server writes it.
func FuzzParseChallenge(f *testing.F) {
	for header := range challenges {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		var first, second challenge
		first.parse(header)
		second.parse((&protector{metadataURL: "https://x.test/m"}).challenge("insufficient_scope", first.scopes))
		if !slices.Equal(first.scopes, second.scopes) || !second.wantsScope() || second.metadataURL != "https://x.test/m" {
			t.Errorf("%q became %+v", first.scopes, second)
		}
	})
}
