package changeset

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"

// A Reference is a resource's use of another stack's output, which the update changes or removes.
type Reference struct {
	// Consumer is the old state's resource.
	Consumer model.Source
	// ConsumerStack and ProducerStack are the display names of the two stacks.
	ConsumerStack, ProducerStack string
	// Name is the output name or, for a strong reference, the export name.
	Name string
	// IsRemoved is set if the producer no longer has the export.
	IsRemoved bool
}
