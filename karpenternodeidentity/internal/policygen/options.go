package policygen

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// Options contains the flags of the policy command. They mirror the props of
// KarpenterControllerIdentity and, for a boundary, of KarpenterNodeIdentity.
type Options struct {
	// Boundary, Split and Since select the output.
	Boundary, Split bool
	Since           string

	Features                    permissions.Features
	NoQueue, IPv6, OmitCNI, SSM bool

	Queue, QueueKey, LaunchVPC                       string
	OtherVersions, EBSKeys, AMIParameters, AMIOwners []string
}

// A resourceFlag describes a flag whose value is a resource name or ARN. No pattern accepts a wildcard or a policy variable.
type resourceFlag struct {
	name, expected string
	// pattern matches the name, or an ARN that ends with it. It is compiled lazily to reduce start-up time.
	pattern func() *regexp.Regexp
	// buildARN converts a name to an ARN.
	buildARN func(permissions.ClusterEnvironment, string) string
}

func newResourceFlag(name, expected string, buildARN func(permissions.ClusterEnvironment, string) string, service, namePattern string) resourceFlag {
	compile := func() *regexp.Regexp {
		return regexp.MustCompile(`^(arn:aws[a-z-]*:` + service + `)?` + namePattern + `$`)
	}
	return resourceFlag{name, expected, sync.OnceValue(compile), buildARN}
}

const regionAndAccount = `:[a-z0-9-]+:\d{12}:`

var (
	nodeRoleFlag = newResourceFlag("--node-role", "a role's name, with its path if it has one, or its ARN",
		buildRoleARN, `iam::\d{12}:role`, `/?([\w+=,.@-]+/)*[\w+=,.@-]{1,64}`)
	queueFlag = newResourceFlag("--queue", "a standard queue's name or ARN, not its URL",
		permissions.ClusterEnvironment.QueueARN, "sqs"+regionAndAccount, `[\w-]{1,80}`)
	keyFlag = newResourceFlag("", "a key's id or ARN; an alias is not valid in an IAM policy",
		permissions.ClusterEnvironment.KeyARN, "kms"+regionAndAccount+"key/", `[A-Za-z0-9-]+`)
	amiParameterFlag = newResourceFlag("--ami-parameter", "a parameter's name or ARN",
		permissions.ClusterEnvironment.ParameterARN, `ssm:[a-z0-9-]+:\d*:parameter`, `[\w./-]+(:[\w.-]+)?`)
)

// buildRoleARN accepts a name whose IAM path has or lacks the leading slash.
func buildRoleARN(env permissions.ClusterEnvironment, name string) string {
	return env.RoleARN(strings.TrimPrefix(name, "/"))
}

func (f resourceFlag) withName(name string) resourceFlag {
	f.name = name
	return f
}

// parseARNs validates names, the values of the flag, and returns their ARNs.
func (f resourceFlag) parseARNs(env permissions.ClusterEnvironment, names ...string) ([]string, error) {
	var arns []string
	for _, name := range names {
		name = strings.TrimSpace(name)
		switch {
		case !f.pattern().MatchString(name):
			return nil, fmt.Errorf("%s %q: expected %s", f.name, name, f.expected)
		case strings.HasPrefix(name, "arn:"):
			arns = append(arns, name)
		default:
			arns = append(arns, f.buildARN(env, name))
		}
	}
	return arns, nil
}

// applyTo adds the flag values to r.
func (o *Options) applyTo(r *requirements) error {
	r.Features = r.With(o.Features...)
	r.nodes.SSM = r.nodes.SSM || o.SSM
	if o.IPv6 || o.OmitCNI {
		r.nodes.IPv4, r.nodes.IPv6 = false, !o.OmitCNI
	}
	for _, value := range o.OtherVersions {
		version, err := karpenter.ParseVersion(value)
		if err != nil {
			return fmt.Errorf("--also-version %q: %w", value, err)
		}
		r.OtherVersions = append(r.OtherVersions, version)
	}
	return cmp.Or(o.validateVersion(r.NewestVersion()), o.applyResources(r), o.applyLaunchRestrictions(r))
}

func (o *Options) validateVersion(version karpenter.Version) error {
	newUnsupportedError := func(flag string, minor int) error {
		return fmt.Errorf("--%s: not supported by Karpenter %s; use 1.%d or later, or remove the flag", flag, version, minor)
	}
	for _, feature := range o.Features {
		if version.Minor < feature.Since {
			return newUnsupportedError(feature.Flag, feature.Since)
		}
	}
	if len(o.AMIParameters) > 0 && version.Minor < karpenter.CustomParametersSince {
		return newUnsupportedError("ami-parameter", karpenter.CustomParametersSince)
	}
	return nil
}

func (o *Options) applyResources(r *requirements) error {
	var errs []error
	parseARNs := func(f resourceFlag, names ...string) []string {
		arns, err := f.parseARNs(r.ClusterEnvironment, names...)
		errs = append(errs, err)
		return arns
	}
	if o.Queue != "" {
		r.Queue = cmp.Or(parseARNs(queueFlag, o.Queue)...)
	}
	if o.QueueKey != "" {
		r.QueueKey = cmp.Or(parseARNs(keyFlag.withName("--queue-key"), o.QueueKey)...)
	}
	if o.NoQueue {
		r.Queue, r.QueueKey, r.isQueueKnown = "", "", true
	}
	r.EBSKeys = mergeResources(r.EBSKeys, parseARNs(keyFlag.withName("--ebs-key"), o.EBSKeys...))
	r.AMIParameters = mergeResources(r.AMIParameters, parseARNs(amiParameterFlag, o.AMIParameters...))
	return cmp.Or(errs...)
}

func (o *Options) applyLaunchRestrictions(r *requirements) error {
	if o.LaunchVPC != "" {
		r.LaunchVPC = strings.ToLower(strings.TrimSpace(o.LaunchVPC))
		if !permissions.VPCIDPattern.MatchString(r.LaunchVPC) {
			return fmt.Errorf("--launch-vpc %q: expected a VPC id, such as vpc-0123456789abcdef0", o.LaunchVPC)
		}
		if err := r.CheckLaunchVPC(); err != nil {
			return fmt.Errorf("--launch-vpc: %w", err)
		}
	}
	if len(o.AMIOwners) > 0 {
		r.AMIOwners = nil
	}
	for _, value := range o.AMIOwners {
		owner, err := launch.ParseOwner(value)
		if err != nil {
			return fmt.Errorf("--ami-owner %q: %w", value, err)
		}
		r.AMIOwners = append(r.AMIOwners, owner)
	}
	if slices.Contains(r.AMIOwners, launch.OwnerSelf) && r.Account == permissions.Wildcard {
		return errors.New(`the AMI owner "self" requires the account id; set --account`)
	}
	return nil
}
