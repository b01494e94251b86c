# A stack in which Karpenter works. The tests edit it, and compare the result with it.
Resources:
  Eks:
    Type: AWS::EKS::Cluster
    Properties:
      Name: shop
      Version: "1.33"
      AccessConfig: {AuthenticationMode: API_AND_CONFIG_MAP}
  Agent:
    Type: AWS::EKS::Addon
    Properties: {ClusterName: !Ref Eks, AddonName: eks-pod-identity-agent}
  Provider:
    Type: AWS::IAM::OIDCProvider
    Properties: {Url: !GetAtt Eks.OpenIdConnectIssuerUrl}
  Operator:
    Type: AWS::IAM::Role
    Properties:
      Path: /operators/
      AssumeRolePolicyDocument:
        Statement:
          - {Effect: Allow, Action: [sts:AssumeRole, sts:TagSession], Principal: {Service: pods.eks.amazonaws.com}}
  Grants:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: grants
      Roles: [!Ref Operator]
      PolicyDocument: !Sub |
        {"Version": "2012-10-17", "Statement": [
          {"Effect": "Allow", "Resource": "*", "Action": ["ec2:Describe*", "eks:DescribeCluster", "pricing:GetProducts",
            "ssm:GetParameter", "iam:GetInstanceProfile", "iam:ListInstanceProfiles"]},
          {"Effect": "Allow", "Resource": "*", "Action": ["ec2:CreateFleet", "ec2:RunInstances", "ec2:CreateLaunchTemplate",
            "ec2:CreateTags", "ec2:TerminateInstances", "ec2:DeleteLaunchTemplate"]},
          {"Effect": "Allow", "Resource": "${Events.Arn}", "Action": ["sqs:GetQueueUrl", "sqs:ReceiveMessage", "sqs:DeleteMessage"]},
          {"Effect": "Allow", "Resource": "${Worker.Arn}", "Action": "iam:PassRole",
            "Condition": {"StringEquals": {"iam:PassedToService": "ec2.amazonaws.com"}}}]}
  Association:
    Type: AWS::EKS::PodIdentityAssociation
    Properties: {ClusterName: !Ref Eks, Namespace: kube-system, ServiceAccount: karpenter, RoleArn: !GetAtt Operator.Arn}
  Worker:
    Type: AWS::IAM::Role
    Properties:
      Path: /workers/
      AssumeRolePolicyDocument:
        Statement: {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
      ManagedPolicyArns:
        - arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy
        - arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly
  Profile:
    Type: AWS::IAM::InstanceProfile
    Properties: {Roles: [!Ref Worker]}
  Door:
    Type: AWS::EKS::AccessEntry
    Properties: {ClusterName: !Ref Eks, PrincipalArn: !GetAtt Worker.Arn, Type: EC2_LINUX}
  Events:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 300}
  Definitions:
    Type: Custom::AWSCDK-EKS-HelmChart
    Properties: {ClusterName: !Ref Eks, Chart: karpenter-crd, Release: crds, Namespace: kube-system, Version: 1.14.1}
  Main:
    Type: Custom::AWSCDK-EKS-HelmChart
    DependsOn: [Grants]
    Properties:
      ServiceToken: arn:aws:lambda:eu-west-1:111122223333:function:kubectl
      ClusterName: !Ref Eks
      Chart: karpenter
      Release: karpenter
      Namespace: kube-system # of the controller
      Version: 1.14.1 # of the controller
      Values: !Sub '{"settings": {"clusterName": "shop", "interruptionQueue": "${Events.QueueName}"}, "serviceAccount": {}}'
  General:
    Type: Custom::AWSCDK-EKS-KubernetesResource
    Properties:
      ClusterName: !Ref Eks
      Manifest: !Sub |
        [{"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "general"}, "spec": {
          "instanceProfile": "${Profile}", "amiSelectorTerms": [{"alias": "al2023@latest"}], "tags": {"team": "a"},
          "subnetSelectorTerms": [{"id": "subnet-1"}, {"id": "subnet-2"}], "securityGroupSelectorTerms": [{"id": "sg-1"}]}}]
  Web:
    Type: Custom::AWSCDK-EKS-KubernetesResource
    Properties:
      ClusterName: !Ref Eks
      Overwrite: true
      Manifest: |
        [{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "web"}, "spec": {"weight": 1, "template": {"spec": {
          "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"}, "requirements": [
            {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
            {"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": ["4"]}]}}}}]
  Batch:
    Type: Custom::AWSCDK-EKS-KubernetesResource
    Properties:
      ClusterName: !Ref Eks
      Manifest: |
        [{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "batch"}, "spec": {"template": {"spec": {
          "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"}, "requirements": [
            {"key": "karpenter.sh/capacity-type", "operator": "NotIn", "values": ["spot"]}]}}}}]
