package terraform

import (
	"reflect"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// A field that is added to model.Terms without a value here would leave a gap in a message.
func TestTermsOverrideEveryDefault(t *testing.T) {
	actual, defaults := reflect.ValueOf(*terms), reflect.ValueOf(*model.Source{}.Terms())
	for i := range actual.NumField() {
		name, value := actual.Type().Field(i).Name, actual.Field(i)
		isOptional := name == "AndRollsBack" || name == "SuggestsConstructs"
		if value.Equal(defaults.Field(i)) || value.IsZero() && !isOptional {
			t.Errorf("terms.%s is %v, expected Terraform's own value", name, value)
		}
	}
}
