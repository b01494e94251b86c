package spec

// NodePool is the spec of a NodePool.
type NodePool struct {
	// Template describes the pool's nodes. Default: on-demand amd64 nodes of the node identity's OS.
	Template Template `json:"template,omitzero"`
	// Disruption controls when nodes may be replaced or removed. Default: as soon as consolidation reduces cost.
	Disruption Disruption `json:"disruption,omitzero"`
	// Limits caps the pool's total of each resource: {"cpu": "100", "memory": "400Gi"}. Default: no limit.
	Limits map[string]string `json:"limits,omitempty"`
	// Weight, from 1 to 100, makes Karpenter try this pool before those with a lower weight. Default: it is tried last.
	Weight int `json:"weight,omitempty"`
	// Replicas is a fixed node count, from Karpenter 1.8. Default: the pool scales with pending pods.
	Replicas *int `json:"replicas,omitempty"`
}

// Template describes the nodes of a pool.
type Template struct {
	// Metadata is applied to each node. Default: none.
	Metadata Metadata `json:"metadata,omitzero"`
	// Spec selects the nodes to launch, and sets their lifetime. Default: see its fields.
	Spec Node `json:"spec,omitzero"`
}

// Metadata is applied to each node of a pool.
type Metadata struct {
	// Labels can be selected by pods. Default: none.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are applied to each node. Default: none.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Node specifies the nodes that a pool launches. It has no nodeClassRef, because the pool's NodeClass prop provides it.
type Node struct {
	// Requirements must all match a node. Default: on-demand, amd64, the node identity's OS and at least 2 GiB of
	// memory. A non-empty list replaces all of the defaults, so repeat those that you need.
	Requirements []Requirement `json:"requirements,omitempty"`
	// Taints repel the pods that do not tolerate them. Default: none.
	Taints []Taint `json:"taints,omitempty"`
	// StartupTaints are removed by a component on the node, so pods need not tolerate them. Default: none.
	StartupTaints []Taint `json:"startupTaints,omitempty"`
	// ExpireAfter is a node's maximum lifetime, in h, m and s but not days, or [Never]. Default: "720h".
	ExpireAfter string `json:"expireAfter,omitempty"`
	// TerminationGracePeriod is the maximum time to drain a node, in h, m and s. Default: no limit.
	TerminationGracePeriod string `json:"terminationGracePeriod,omitempty"`
}

// Never disables ExpireAfter or ConsolidateAfter.
const Never = "Never"

// Taint repels the pods that do not tolerate it.
type Taint struct {
	// Key is required.
	Key string `json:"key,omitempty"`
	// Value is what a toleration may have to match. Default: none.
	Value string `json:"value,omitempty"`
	// Effect is required.
	Effect TaintEffect `json:"effect,omitempty"`
	// TimeAdded is a time in the form of RFC 3339. Default: none.
	TimeAdded string `json:"timeAdded,omitempty"`
}

// TaintEffect is what a taint does to the pods that do not tolerate it.
type TaintEffect string

// The effects of a taint.
const (
	NoSchedule       TaintEffect = "NoSchedule"
	PreferNoSchedule TaintEffect = "PreferNoSchedule"
	NoExecute        TaintEffect = "NoExecute"
)

// Disruption controls when a pool's nodes may be replaced or removed.
type Disruption struct {
	// ConsolidationPolicy selects the nodes to consolidate. Default: [WhenEmptyOrUnderutilized].
	ConsolidationPolicy ConsolidationPolicy `json:"consolidationPolicy,omitempty"`
	// ConsolidateAfter is how long a node's pods must be unchanged first, in h, m and s, or [Never].
	// Before Karpenter 1.15, it is required once another field here is set. Default: "0s".
	ConsolidateAfter string `json:"consolidateAfter,omitempty"`
	// Budgets limit how many nodes are disrupted at once. The strictest active budget applies. Default: 10%.
	Budgets []Budget `json:"budgets,omitempty"`
}

// ConsolidationPolicy selects the nodes to consolidate.
type ConsolidationPolicy string

// The consolidation policies. Balanced needs Karpenter 1.14.
const (
	WhenEmpty                ConsolidationPolicy = "WhenEmpty"
	WhenEmptyOrUnderutilized ConsolidationPolicy = "WhenEmptyOrUnderutilized"
	Balanced                 ConsolidationPolicy = "Balanced"
)

// Budget limits how many of a pool's nodes are disrupted at once.
type Budget struct {
	// Nodes is a count or a percentage: "0", "20%". Default: "10%".
	Nodes string `json:"nodes,omitempty"`
	// Reasons are the disruptions that the budget limits. Default: all.
	Reasons []DisruptionReason `json:"reasons,omitempty"`
	// Schedule is when the budget becomes active, as a cron line in UTC. It needs a Duration. Default: always active.
	Schedule string `json:"schedule,omitempty"`
	// Duration is how long the budget stays active, in h and m. It needs a Schedule. Default: always active.
	Duration string `json:"duration,omitempty"`
}

// DisruptionReason is why Karpenter disrupts a node.
type DisruptionReason string

// The reasons for a disruption. ReasonUnhealthy needs Karpenter 1.15.
const (
	ReasonEmpty         DisruptionReason = "Empty"
	ReasonUnderutilized DisruptionReason = "Underutilized"
	ReasonDrifted       DisruptionReason = "Drifted"
	ReasonUnhealthy     DisruptionReason = "Unhealthy"
)
