# Replace this file with your own: kubectl get ec2nodeclasses,nodepools -o yaml
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: general}
spec:
  role: old-node-role
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {aws-cdk:subnet-type: Private}}]
  securityGroupSelectorTerms: [{tags: {aws:eks:cluster-name: demo}}]
  metadataOptions: {httpPutResponseHopLimit: 2}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: general}
      requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
