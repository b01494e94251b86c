terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

variable "node_role" {}
variable "left_out" {}
variable "tags" {}

output "role" { value = aws_iam_role.controller.arn }
output "queue" { value = aws_sqs_queue.events.name }

locals {
  issuer = "oidc.eks.eu-north-1.amazonaws.com/id/SHOP"
  actions = [
    "ec2:CreateFleet", "ec2:RunInstances", "ec2:CreateLaunchTemplate", "ec2:CreateTags", "ec2:Describe*",
    "ec2:TerminateInstances", "ec2:DeleteLaunchTemplate", "eks:DescribeCluster", "ssm:GetParameter",
    "pricing:GetProducts", "iam:*InstanceProfile", "iam:ListInstanceProfiles",
  ]
}

resource "aws_iam_role" "controller" {
  name_prefix = "shop-karpenter-"
  tags        = var.tags
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRoleWithWebIdentity"
      Principal = { Federated = "arn:aws:iam::111122223333:oidc-provider/${local.issuer}" }
      Condition = { StringEquals = { "${local.issuer}:sub" = "system:serviceaccount:kube-system:karpenter" } }
    }]
  })
}

data "aws_iam_policy_document" "controller" {
  statement {
    sid       = "Launch"
    actions   = setsubtract(local.actions, [var.left_out])
    resources = ["*"]
  }
  statement {
    sid       = "Pass"
    actions   = ["iam:PassRole"]
    resources = [aws_iam_role.nodes.arn]
    condition {
      test     = "StringEquals"
      variable = "iam:PassedToService"
      values   = ["ec2.amazonaws.com"]
    }
  }
  dynamic "statement" {
    for_each = [1]
    content {
      actions   = ["sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage"]
      resources = [aws_sqs_queue.events.arn]
    }
  }
}

resource "aws_iam_policy" "controller" {
  name   = "shop-karpenter"
  policy = data.aws_iam_policy_document.controller.json
}

resource "aws_iam_role_policy_attachment" "controller" {
  role       = aws_iam_role.controller.id
  policy_arn = aws_iam_policy.controller.arn
}

resource "aws_iam_role" "nodes" {
  name = var.node_role
  tags = var.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "nodes" {
  for_each   = toset(["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly"])
  role       = aws_iam_role.nodes.name
  policy_arn = "arn:aws:iam::aws:policy/${each.key}"
}

resource "aws_eks_access_entry" "nodes" {
  cluster_name  = "shop"
  principal_arn = aws_iam_role.nodes.arn
  type          = "EC2_LINUX"
}

resource "aws_sqs_queue" "events" {
  name = "shop-events"
}

data "aws_iam_policy_document" "queue" {
  statement {
    actions   = ["sqs:SendMessage"]
    resources = [aws_sqs_queue.events.arn]
    principals {
      type        = "Service"
      identifiers = ["events.amazonaws.com"]
    }
  }
}

resource "aws_sqs_queue_policy" "events" {
  queue_url = aws_sqs_queue.events.url
  policy    = data.aws_iam_policy_document.queue.json
}

resource "aws_cloudwatch_event_rule" "from" {
  for_each      = toset(["ec2", "health"])
  name_prefix   = "shop-${each.key}-"
  event_pattern = jsonencode({ source = ["aws.${each.key}"] })
}

resource "aws_cloudwatch_event_target" "from" {
  for_each = toset(["ec2", "health"])
  rule     = aws_cloudwatch_event_rule.from[each.key].name
  arn      = aws_sqs_queue.events.arn
}
