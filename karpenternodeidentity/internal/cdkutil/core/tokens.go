package core

import "github.com/aws/aws-cdk-go/awscdk/v2"

// A Producer computes a lazy value.
type Producer func(awscdk.IResolveContext) any

// producerAdapter presents a Producer to jsii, which takes only pointers to structs as callbacks.
type producerAdapter struct{ produce Producer }

func (p *producerAdapter) Produce(context awscdk.IResolveContext) any { return p.produce(context) }

// NewLazy calls Lazy.uncachedAny: CDK calls produce each time that it resolves the result.
func NewLazy(produce Producer) awscdk.IResolvable {
	return call[awscdk.IResolvable](awscdk.Lazy_UncachedAny, &producerAdapter{produce})
}

// EncodeString calls Token.asString.
func EncodeString(value any) string { return *call[*string](awscdk.Token_AsString, value) }

// EncodeAny calls Token.asAny.
func EncodeAny(value any) awscdk.IResolvable {
	return call[awscdk.IResolvable](awscdk.Token_AsAny, value)
}

// DecodeString calls Tokenization.reverseCompleteString. It returns nil unless text is exactly one token.
func DecodeString(text string) awscdk.IResolvable {
	return call[awscdk.IResolvable](awscdk.Tokenization_ReverseCompleteString, &text)
}

// StringifyNumber calls Tokenization.stringifyNumber.
func StringifyNumber(number float64) string {
	return *call[*string](awscdk.Tokenization_StringifyNumber, &number)
}

// ResolveWithOptions calls Tokenization.resolve.
func ResolveWithOptions(value any, options *awscdk.ResolveOptions) any {
	return call[any](awscdk.Tokenization_Resolve, value, options)
}

// ResolveToken calls IResolvable.resolve.
func ResolveToken(token awscdk.IResolvable, context awscdk.IResolveContext) any {
	return call[any](token.Resolve, context)
}

// NewStringConcat creates a StringConcat.
func NewStringConcat() awscdk.StringConcat { return call[awscdk.StringConcat](awscdk.NewStringConcat) }

// JoinFragments calls TokenizedStringFragments.join.
func JoinFragments(fragments awscdk.TokenizedStringFragments, concat awscdk.StringConcat) any {
	return call[any](fragments.Join, concat)
}

// FnJoin calls Fn.join.
func FnJoin(delimiter string, items *[]*string) string {
	return *call[*string](awscdk.Fn_Join, &delimiter, items)
}

// FnSplit calls Fn.split.
func FnSplit(delimiter, text string) *[]*string {
	return call[*[]*string](awscdk.Fn_Split, &delimiter, &text)
}

// FnSelect calls Fn.select.
func FnSelect(index float64, items *[]*string) string {
	return *call[*string](awscdk.Fn_Select, &index, items)
}

// FnSub calls Fn.sub. Without variables, it gives the function's short form.
func FnSub(body string, variables map[string]*string) string {
	if len(variables) == 0 {
		return *call[*string](awscdk.Fn_Sub, &body)
	}
	return *call[*string](awscdk.Fn_Sub, &body, &variables)
}
