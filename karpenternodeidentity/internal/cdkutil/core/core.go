// Package core wraps the functions and methods of CDK's core package, awscdk, that take arguments.
//
// An optional parameter in TypeScript is a required one in Go, so each one that CDK adds breaks every direct
// caller. These wrappers pass the zero value for the parameters that they do not know, and so keep compiling.
// Getters have no parameters and need no wrapper.
package core

import (
	"reflect"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"
)

// call calls function with arguments, followed by the zero value of each remaining parameter.
// It returns the function's result, or the zero T if there is none or it is nil.
func call[T any](function any, arguments ...any) T {
	callee := reflect.ValueOf(function)
	parameterCount := callee.Type().NumIn()
	if callee.Type().IsVariadic() {
		parameterCount--
	}
	values := make([]reflect.Value, parameterCount)
	for i := range values {
		values[i] = reflect.New(callee.Type().In(i)).Elem()
		if i < len(arguments) && arguments[i] != nil {
			values[i].Set(reflect.ValueOf(arguments[i]))
		}
	}
	var result T
	if results := callee.Call(values); len(results) > 0 && !results[0].IsZero() {
		result = results[0].Interface().(T)
	}
	return result
}

// AppOf calls App.of.
func AppOf(c constructs.IConstruct) awscdk.Stage { return call[awscdk.Stage](awscdk.App_Of, c) }

// StageOf calls Stage.of.
func StageOf(c constructs.IConstruct) awscdk.Stage { return call[awscdk.Stage](awscdk.Stage_Of, c) }

// StackOf calls Stack.of.
func StackOf(c constructs.IConstruct) awscdk.Stack { return call[awscdk.Stack](awscdk.Stack_Of, c) }

// IsStage calls Stage.isStage.
func IsStage(c constructs.IConstruct) bool { return *call[*bool](awscdk.Stage_IsStage, c) }

// IsStack calls Stack.isStack.
func IsStack(c constructs.IConstruct) bool { return *call[*bool](awscdk.Stack_IsStack, c) }

// ForceSynth calls Stage.synth, which then ignores the result of an earlier call.
func ForceSynth(stage awscdk.Stage) {
	call[any](stage.Synth, &awscdk.StageSynthesisOptions{Force: new(true)})
}

// Resolve calls Stack.resolve.
func Resolve(stack awscdk.Stack, value any) any { return call[any](stack.Resolve, value) }

// GetLogicalID calls Stack.getLogicalId.
func GetLogicalID(stack awscdk.Stack, element awscdk.CfnElement) string {
	return *call[*string](stack.GetLogicalId, element)
}

// AddTemplateMetadata calls Stack.addMetadata.
func AddTemplateMetadata(stack awscdk.Stack, key string, value any) {
	call[any](stack.AddMetadata, &key, value)
}

// OverrideLogicalID calls CfnElement.overrideLogicalId.
func OverrideLogicalID(element awscdk.CfnElement, logicalID string) {
	call[any](element.OverrideLogicalId, &logicalID)
}

// ApplyRemovalPolicy calls CfnResource.applyRemovalPolicy.
func ApplyRemovalPolicy(resource awscdk.CfnResource, policy awscdk.RemovalPolicy) {
	call[any](resource.ApplyRemovalPolicy, policy)
}

// NewCfnResource creates a CfnResource.
func NewCfnResource(scope constructs.Construct, id, resourceType string, properties map[string]any) awscdk.CfnResource {
	return call[awscdk.CfnResource](awscdk.NewCfnResource, scope, &id, &awscdk.CfnResourceProps{Type: &resourceType, Properties: &properties})
}

// OverrideProperty calls CfnResource.addPropertyOverride.
func OverrideProperty(resource awscdk.CfnResource, path string, value any) {
	call[any](resource.AddPropertyOverride, &path, value)
}

// AddResourceMetadata calls CfnResource.addMetadata.
func AddResourceMetadata(resource awscdk.CfnResource, key string, value any) {
	call[any](resource.AddMetadata, &key, value)
}

// NewCfnOutput creates a CfnOutput.
func NewCfnOutput(scope constructs.Construct, id string, props *awscdk.CfnOutputProps) awscdk.CfnOutput {
	return call[awscdk.CfnOutput](awscdk.NewCfnOutput, scope, &id, props)
}

// NewTagManager creates a TagManager that keeps the tags of resourceType as a map.
func NewTagManager(resourceType string) awscdk.TagManager {
	return call[awscdk.TagManager](awscdk.NewTagManager, awscdk.TagType_MAP, &resourceType)
}

// GetTagValues calls TagManager.tagValues.
func GetTagValues(tags awscdk.TagManager) map[string]*string {
	return *call[*map[string]*string](tags.TagValues)
}

// NewDuration returns duration, rounded to seconds, as CDK's type.
func NewDuration(duration time.Duration) awscdk.Duration {
	return call[awscdk.Duration](awscdk.Duration_Seconds, new(duration.Round(time.Second).Seconds()))
}

// AddWarning calls Annotations.addWarningV2.
func AddWarning(c constructs.IConstruct, id, message string) {
	call[any](call[awscdk.Annotations](awscdk.Annotations_Of, c).AddWarningV2, &id, &message)
}

// Acknowledge calls Validations.acknowledge.
func Acknowledge(c constructs.IConstruct, id, reason string) {
	call[awscdk.Validations](awscdk.Validations_Of, c).Acknowledge(&awscdk.Acknowledgment{Id: &id, Reason: &reason})
}

// AddPlugin calls Validations.addPlugins.
func AddPlugin(c constructs.IConstruct, plugin awscdk.IPolicyValidationPlugin) {
	call[awscdk.Validations](awscdk.Validations_Of, c).AddPlugins(plugin)
}
