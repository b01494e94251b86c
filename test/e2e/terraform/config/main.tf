# Karpenter on the cluster "shop". Each variable's default works; the others are faults or edits.
terraform {
  required_providers {
    aws     = { source = "registry.terraform.io/hashicorp/aws" }
    helm    = { source = "registry.terraform.io/hashicorp/helm" }
    kubectl = { source = "registry.terraform.io/hashicorp/kubectl" }
  }
}

variable "node_role" { default = "shop-nodes" }
variable "class_role" { default = "" }
variable "left_out" { default = "" }
variable "pools" {
  type    = list(string)
  default = ["general", "batch"]
}
variable "has_crds" {
  type    = bool
  default = true
}
variable "tags" {
  type    = map(string)
  default = { team = "web" }
}

provider "aws" {
  region                      = "eu-north-1"
  access_key                  = "unused"
  secret_key                  = "unused"
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
}

provider "helm" {
  kubernetes = { host = "http://127.0.0.1:1" }
}

provider "kubectl" {
  host             = "http://127.0.0.1:1"
  load_config_file = false
}

module "identity" {
  source    = "./identity"
  node_role = var.node_role
  left_out  = var.left_out
  tags      = var.tags
}

resource "helm_release" "crds" {
  count     = var.has_crds ? 1 : 0
  name      = "karpenter-crd"
  namespace = "kube-system"
  chart     = "./charts/karpenter-crd"
}

resource "kubectl_manifest" "class" {
  yaml_body = yamlencode({
    apiVersion = "karpenter.k8s.aws/v1"
    kind       = "EC2NodeClass"
    metadata   = { name = "general", annotations = { note = "planted-in-an-annotation" } }
    spec = {
      role                       = coalesce(var.class_role, var.node_role)
      amiSelectorTerms           = [{ alias = "bottlerocket@latest" }]
      subnetSelectorTerms        = [{ id = "subnet-1" }]
      securityGroupSelectorTerms = [{ id = "sg-1" }]
      userData                   = "planted-in-user-data"
      tags                       = { token = "planted-in-a-tag" }
    }
  })
}

resource "kubectl_manifest" "pool" {
  for_each = toset(var.pools)
  yaml_body = yamlencode({
    apiVersion = "karpenter.sh/v1"
    kind       = "NodePool"
    metadata   = { name = each.key }
    spec = { template = { spec = {
      nodeClassRef = { group = "karpenter.k8s.aws", kind = "EC2NodeClass", name = "general" }
      requirements = [{ key = "karpenter.sh/capacity-type", operator = "In", values = ["on-demand"] }]
    } } }
  })
}
