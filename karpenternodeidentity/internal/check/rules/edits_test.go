package rules_test

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

const (
	moreResources = "# more resources"
	moreSpec      = "# more spec"
	entry         = "Type: AWS::EKS::AccessEntry"
	binding       = "Type: AWS::EKS::PodIdentityAssociation"
)

func addBoundary(role, statement string) []string {
	return []string{"RoleName: " + role, "RoleName: " + role + "\n      PermissionsBoundary: !Ref Limits",
		moreResources, "Limits: {Type: AWS::IAM::ManagedPolicy, Properties: {PolicyDocument: {Statement: [" + statement + "]}}}"}
}

func addDeny(action, condition string) []string {
	return []string{audittest.MoreStatements, fmt.Sprintf(`- {Sid: Guard, Effect: Deny, Action: %s, Resource: "*", Condition: {%s}}`, action, condition)}
}

func addAWSAuth(arn, groups string) []string {
	return []string{entry, audittest.IgnoredType, moreResources, `Auth: {Type: Custom::AWSCDK-EKS-KubernetesResource, Properties: {ClusterName: !Ref Cluster, Manifest: !Sub '` +
		`[{"kind": "ConfigMap", "metadata": {"name": "aws-auth"}, "data": {"mapRoles": "- rolearn: ` + arn + `\n  groups: [` + groups + `]"}}]'}}`}
}

func useIRSA(subject string) []string {
	return []string{binding, audittest.IgnoredType, `"serviceAccount": {}`, `"serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "${Controller.Arn}"}}`,
		"AssumeRolePolicyDocument:\n        Statement:\n", `AssumeRolePolicyDocument: !Sub '{"Statement": {"Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity",` +
			` "Principal": {"Federated": "${Provider}"}, "Condition": {"StringEquals": {"${Cluster.OpenIdConnectIssuer}:sub": "system:serviceaccount:` + subject + `"}}}}'` + "\n      Unused:\n"}
}

func formatVolume(key string) string {
	return "blockDeviceMappings: [{deviceName: /dev/xvdb, ebs: {kmsKeyID: " + key + "}}]"
}

func formatKey(principal string) string {
	return `Key: {Type: AWS::KMS::Key, Properties: {KeyPolicy: {Statement: {Effect: Allow, Action: "kms:*", Resource: "*", Principal: {AWS: ` + principal + "}}}}}\n" +
		"  Alias: {Type: AWS::KMS::Alias, Properties: {AliasName: alias/disks, TargetKeyId: !Ref Key}}"
}

const (
	nodeGroups         = "system:bootstrappers, system:nodes"
	roleARNWithoutPath = "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/nodes"
	accountARN         = `!Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"`
	allowKMS           = `- {Effect: Allow, Action: "kms:*", Resource: "*"}`
)

func setKubernetesVersion(version string, more ...string) []string {
	return append([]string{"Name: !Ref Name", "Name: !Ref Name\n      Version: '" + version + "'"}, more...)
}

func setRequirements(requirements ...string) []string {
	var texts []string
	for _, requirement := range requirements {
		words := strings.Fields(requirement)
		texts = append(texts, fmt.Sprintf(`{key: %s, operator: %s, values: ["%s"]}`, words[0], words[1], strings.Join(words[2:], `", "`)))
	}
	return []string{"{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}", strings.Join(texts, ", ")}
}

func addPoolField(field string) []string {
	return []string{"    spec:\n      template:", "    spec:\n      " + field + "\n      template:"}
}

func setHelmValues(values string) []string { return []string{`"serviceAccount": {}`, values} }

func addHelmSettings(settings string) []string {
	return []string{`"settings": {`, `"settings": {` + settings + ", "}
}

func addNodeGroup(properties string) []string {
	return []string{moreResources, "Group: {Type: AWS::EKS::Nodegroup, Properties: {ClusterName: !Ref Cluster, NodeRole: " + audittest.OtherRole + ", " + properties + "}}"}
}

func setRootVolume(ebs string) []string {
	return []string{moreSpec, "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {" + ebs + "}}]"}
}

const (
	familyLabel = "karpenter.k8s.aws/instance-family"
	archLabel   = "kubernetes.io/arch"
	taint       = "{key: a, effect: NoSchedule}"
	twoNodes    = "ScalingConfig: {DesiredSize: 2}"
	ebsDriver   = "Driver: {Type: AWS::EKS::Addon, Properties: {ClusterName: !Ref Cluster, AddonName: aws-ebs-csi-driver}}"
)

var (
	useBottlerocket     = []string{"al2023@latest", "bottlerocket@latest"}
	setPodsPerCore      = append(useBottlerocket, moreSpec, "kubelet: {podsPerCore: 2}")
	addDriverOnNodeRole = []string{moreResources, ebsDriver, "AmazonEKS_CNI_Policy", "AmazonEKS_CNI_Policy\n        - arn:aws:iam::aws:policy/service-role/AmazonEBSCSIDriverPolicy"}
	taintedNodes        = twoNodes + ", Taints: [{Key: system, Effect: NO_SCHEDULE}]"
	tolerations         = `"tolerations": [{"key": "system", "operator": "Exists"}]`
)
