package plans

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"

// commonNoImpact applies to every type. The rules compare the tags that a selector or policy reads.
const commonNoImpact = "tags tags_all description timeouts region id arn modified_at "

// types has the fields of [changeset.Type], with spaces between attributes.
var types = changeset.Types{
	"aws_iam_role": {
		Lifecycle: changeset.Analyzed, Analyzed: "assume_role_policy inline_policy managed_policy_arns permissions_boundary",
		NoImpact: "max_session_duration force_detach_policies name_prefix",
	},
	"aws_iam_policy":                            {Lifecycle: changeset.Analyzed, Analyzed: "policy", NoImpact: "attachment_count"},
	"aws_iam_role_policy":                       {Lifecycle: changeset.Analyzed, Analyzed: "policy", AttachesBy: "role"},
	"aws_iam_role_policy_attachment":            {Lifecycle: changeset.Analyzed, Analyzed: "policy_arn", AttachesBy: "role"},
	"aws_iam_policy_attachment":                 {Lifecycle: changeset.Analyzed, Analyzed: "policy_arn roles", NoImpact: "users groups", AttachesBy: "roles"},
	"aws_iam_role_policy_attachments_exclusive": {Lifecycle: changeset.Analyzed, Analyzed: "policy_arns", AttachesBy: "role_name"},
	"aws_iam_role_policies_exclusive":           {Lifecycle: changeset.Analyzed, Analyzed: "policy_names", AttachesBy: "role_name"},
	"aws_iam_instance_profile":                  {Lifecycle: changeset.Analyzed, Analyzed: "role"},
	"aws_iam_openid_connect_provider":           {NoImpact: "thumbprint_list", AppendSafe: "client_id_list"},
	"aws_eks_cluster": {
		Lifecycle: changeset.Analyzed, Analyzed: "version access_config",
		NoImpact: "enabled_cluster_log_types upgrade_policy deletion_protection force_update_version control_plane_scaling_config platform_version",
	},
	"aws_eks_access_entry":              {Lifecycle: changeset.Analyzed},
	"aws_eks_access_policy_association": {Lifecycle: changeset.Analyzed, AttachesBy: "principal_arn"},
	"aws_eks_pod_identity_association":  {Lifecycle: changeset.Analyzed, Analyzed: "role_arn disable_session_tags"},
	"aws_eks_addon": {
		Lifecycle: changeset.Analyzed, NoImpact: "addon_version resolve_conflicts resolve_conflicts_on_create resolve_conflicts_on_update preserve",
	},
	"aws_eks_node_group": {
		Lifecycle: changeset.Analyzed, Analyzed: "scaling_config taint labels",
		NoImpact: "version release_version update_config force_update_version node_repair_config",
	},
	"aws_eks_fargate_profile": {Lifecycle: changeset.Additive},
	"helm_release": {
		Lifecycle: changeset.Analyzed, Analyzed: "chart name namespace version values set set_list set_sensitive",
		NoImpact: "metadata manifest resources status wait wait_for_jobs timeout atomic cleanup_on_fail create_namespace max_history " +
			"skip_crds upgrade_install repository_username repository_password",
	},
	"kubectl_manifest": {
		Lifecycle: changeset.Analyzed, Analyzed: "yaml_body yaml_body_parsed api_version kind name namespace",
		NoImpact: "live_manifest_incluster yaml_incluster live_uid uid wait wait_for wait_for_rollout validate_schema sensitive_fields " +
			"server_side_apply force_conflicts field_manager apply_only",
	},
	"kubernetes_manifest": {Lifecycle: changeset.Analyzed, Analyzed: "manifest object", NoImpact: "wait computed_fields field_manager"},
	"aws_sqs_queue": {
		Lifecycle: changeset.Analyzed, Analyzed: "policy",
		NoImpact: "message_retention_seconds sqs_managed_sse_enabled receive_wait_time_seconds kms_data_key_reuse_period_seconds",
	},
	"aws_sqs_queue_policy":        {Lifecycle: changeset.Interchangeable, Analyzed: "policy", AttachesBy: "queue_url"},
	"aws_cloudwatch_event_rule":   {Lifecycle: changeset.Interchangeable, Analyzed: "event_pattern state is_enabled event_bus_name"},
	"aws_cloudwatch_event_target": {Lifecycle: changeset.Interchangeable, Analyzed: "arn rule", AttachesBy: "arn"},
	"aws_kms_key":                 {NoImpact: "enable_key_rotation rotation_period_in_days deletion_window_in_days"},
	"aws_kms_key_policy":          {AttachesBy: "key_id"},

	"aws_subnet":                          {Lifecycle: changeset.Analyzed},
	"aws_security_group":                  {Lifecycle: changeset.Analyzed, AppendSafe: "ingress egress"},
	"aws_ec2_tag":                         {Lifecycle: changeset.Additive, AttachesBy: "resource_id"},
	"aws_security_group_rule":             {Lifecycle: changeset.Additive, AttachesBy: "security_group_id"},
	"aws_vpc_security_group_ingress_rule": {Lifecycle: changeset.Additive, AttachesBy: "security_group_id"},
	"aws_vpc_security_group_egress_rule":  {Lifecycle: changeset.Additive, AttachesBy: "security_group_id"},
	"aws_route_table_association":         {AttachesBy: "subnet_id"},
	"aws_network_acl_association":         {AttachesBy: "subnet_id"},
	"aws_network_acl_rule":                {AttachesBy: "network_acl_id"},
	"aws_route":                           {AttachesBy: "route_table_id"},
	"aws_vpc_endpoint":                    {AttachesBy: "vpc_id", AppendSafe: "subnet_ids route_table_ids security_group_ids"},
}

var lookupType = types.NewLookup(commonNoImpact)
