package partition

import (
	"cmp"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Env is a deployment environment. An unknown field contains a symbol.
type Env struct{ Partition, Region, Account, URLSuffix string }

// UnknownEnv is the environment in which every field is unknown.
var UnknownEnv = Env{
	Partition: symbolic.NewSegment("partition", ""), Region: symbolic.NewSegment("region", ""),
	Account: symbolic.NewSegment("account", ""), URLSuffix: symbolic.NewSegment("url-suffix", ""),
}

// Overrides contains the values that apply to every environment of an input.
type Overrides struct {
	// Region and Account, if set, override the values in the input.
	Region, Account string
	// Bindings maps symbols, such as those of [UnknownEnv], to their values.
	Bindings map[string]string
}

// ResolveEnv returns the environment for region and account, either of which may be empty, with the overrides applied.
func (o Overrides) ResolveEnv(region, account string) Env {
	env := Env{
		Partition: cmp.Or(o.Bindings[UnknownEnv.Partition], UnknownEnv.Partition),
		Region:    cmp.Or(o.Region, region, o.Bindings[UnknownEnv.Region], UnknownEnv.Region),
		Account:   cmp.Or(o.Account, account, o.Bindings[UnknownEnv.Account], UnknownEnv.Account),
		URLSuffix: UnknownEnv.URLSuffix,
	}
	p, known := LookupByName(env.Partition)
	if !symbolic.ContainsSymbol(env.Region) {
		p, known = ForRegion(env.Region), true
	}
	if known {
		env.Partition, env.URLSuffix = p.Name, p.URLSuffix
	}
	return env
}
