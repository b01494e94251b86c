package launch

import "regexp"

// windowsIPAMPattern matches the key of the amazon-vpc-cni ConfigMap, or the value of the vpc-cni add-on and chart, set to true in
// JSON or YAML at any level of quoting.
var windowsIPAMPattern = regexp.MustCompile(`(?i)enable-?windows-?ipam[\\"']*\s*:\s*[\\"']*true`)

// EnablesWindowsIPAM reports whether a manifest or an add-on configuration enables IP address management for Windows pods.
func EnablesWindowsIPAM(content string) bool { return windowsIPAMPattern.MatchString(content) }
