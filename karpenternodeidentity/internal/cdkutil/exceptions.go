package cdkutil

import "runtime"

// TryGet calls a CDK getter, and returns the zero value if it throws, as an imported resource does for an attribute
// that was not provided. Other panics propagate.
func TryGet[T any](get func() T) (value T) {
	defer func() {
		if recovered := recover(); recovered != nil && !IsJSIIException(recovered) {
			panic(recovered)
		}
	}()
	return get()
}

// IsJSIIException reports whether recovered, a result of recover, is a CDK exception forwarded by jsii.
func IsJSIIException(recovered any) bool {
	switch recovered.(type) {
	case runtime.Error, *ValidationError:
		return false
	case error:
		return true
	}
	return false
}
