package test

import (
	"testing"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

func TestInvalidSpecOnlyWarnsForANewerRelease(t *testing.T) {
	invalidSpec := func() object {
		return object{"blockDeviceMappings": []object{{"deviceName": "/dev/xvdb", "ebs": object{"volumeSize": "65Ti"}}}}
	}
	known := newFixture(t).installAddOn(controllerProps{KarpenterVersion: "1.16.0"}, k.KarpenterAddOnProps{})
	assertPanicsWith(t, func() { known.addDefaultClass(invalidSpec()) }, "at most 64Ti")

	newer := newFixture(t).installAddOn(controllerProps{KarpenterVersion: "1.99.0"}, k.KarpenterAddOnProps{})
	newer.AddNodePool("default", &k.NodePoolProps{NodeClass: newer.addDefaultClass(invalidSpec()), Spec: object{"weight": 101}})
	newer.assertFinding("version-unknown", "newer than")
	newer.assertWarnings("at most 64Ti", "at most 100")
}
