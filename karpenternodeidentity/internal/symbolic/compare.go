package symbolic

// MayEqual reports whether a and b can be equal after deployment.
func MayEqual(a, b string) bool { return Equal(a, b) != No }

// KeepLiteral returns s if it contains no symbol, and otherwise "".
func KeepLiteral(s string) string {
	if ContainsSymbol(s) {
		return ""
	}
	return s
}

// IsDifferent reports whether a and b are certainly different. An empty string is an unset value, which differs from any symbol.
func IsDifferent(a, b string) bool { return (a == "") != (b == "") || !MayEqual(a, b) }
