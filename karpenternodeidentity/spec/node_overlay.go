package spec

// NodeOverlay is the spec of a NodeOverlay, an alpha feature from Karpenter 1.7. It changes the price or capacity that
// Karpenter assumes when it selects instance types.
type NodeOverlay struct {
	// Requirements select the instance types. They do not support MinValues, and may use [LabelNodePool]. Default: every type.
	Requirements []Requirement `json:"requirements,omitempty"`
	// Price is the hourly price to assume, such as "0.25". It cannot be combined with PriceAdjustment. Default: the AWS price.
	Price string `json:"price,omitempty"`
	// PriceAdjustment changes the price by an amount or a percentage, with its sign: "-0.01", "+10%". Default: none.
	PriceAdjustment string `json:"priceAdjustment,omitempty"`
	// Capacity adds extended resources, such as {"example.com/device": "2"}. Default: none.
	Capacity map[string]string `json:"capacity,omitempty"`
	// Weight, from 1 to 10000, gives this overlay precedence over those with a lower weight. Default: the lowest precedence.
	Weight int `json:"weight,omitempty"`
}

// LabelNodePool limits an overlay to the nodes of some pools.
const LabelNodePool = "karpenter.sh/nodepool"
