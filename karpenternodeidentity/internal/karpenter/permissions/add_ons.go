package permissions

import "slices"

// An AddOn is cluster software whose pods call AWS without hostNetwork, so they need an IMDS hop limit of 2 to use the node role.
type AddOn struct {
	// Name is the name of the EKS add-on and of the Helm chart.
	Name string
	// ServiceAccount is the default service account of its controller. Policy is the name prefix of its AWS managed policies. Action
	// is one IAM action that it requires.
	ServiceAccount, Policy, Action string
}

// AddOns lists the add-ons for which public bug reports describe this failure.
var AddOns = []AddOn{
	{"aws-ebs-csi-driver", "ebs-csi-controller-sa", "AmazonEBSCSIDriver", "ec2:CreateVolume"},
	{"aws-efs-csi-driver", "efs-csi-controller-sa", "AmazonEFSCSIDriver", "elasticfilesystem:CreateAccessPoint"},
	{"aws-fsx-csi-driver", "fsx-csi-controller-sa", "AmazonFSxFullAccess", "fsx:CreateFileSystem"},
	{"aws-mountpoint-s3-csi-driver", "s3-csi-driver-sa", "AmazonS3", "s3:ListBucket"},
	{"aws-load-balancer-controller", "aws-load-balancer-controller", "ElasticLoadBalancingFullAccess", "elasticloadbalancing:CreateLoadBalancer"},
	{"external-dns", "external-dns", "AmazonRoute53FullAccess", "route53:ChangeResourceRecordSets"},
}

// FindAddOn returns the element of [AddOns] that has the name.
func FindAddOn(name string) (addOn AddOn, known bool) {
	if index := slices.IndexFunc(AddOns, func(a AddOn) bool { return a.Name == name }); index >= 0 {
		return AddOns[index], true
	}
	return AddOn{}, false
}
