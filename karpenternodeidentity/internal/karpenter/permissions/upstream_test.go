package permissions

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/upstream"
)

func TestDefaultVolumesAndSwitchesMatchUpstream(t *testing.T) {
	for _, s := range upstream.LoadSources(t) {
		v := parseVersion(t, s.Version)
		t.Run(s.Version, func(t *testing.T) {
			expectedSize := s.FindSubmatch("pkg/providers/amifamily/bottlerocket.go", `xvdaEBS.VolumeSize = .*"(\d+)Gi"`)
			scenario := Scenario{Version: v, Spec: launch.NodeClassSpec{"amiFamily": "Bottlerocket"}}
			if size := scenario.listDefaultVolumes()[0].size; size != expectedSize {
				t.Errorf("Bottlerocket's root volume has %s GiB, expected %s", size, expectedSize)
			}

			values := s.ReadYAML("charts/karpenter/values.yaml")
			switches := []*karpenter.Switch{karpenter.ReservedCapacityGate, karpenter.OverlayGate, karpenter.StaticCapacityGate, karpenter.ExpressionsGate}
			for _, feature := range AllFeatures {
				if v.Minor >= feature.Since {
					switches = append(switches, feature.Switches()...)
				}
			}
			for _, gate := range switches {
				value := document.Get(values, gate.Path()...)
				if (value != nil) != (v.Minor >= gate.Since) || document.GetBool(value) != (gate.OnSince > 0 && v.Minor >= gate.OnSince) {
					t.Errorf("%s is %v in values.yaml, but is declared as %+v", gate, value, *gate)
				}
			}
		})
	}
}
