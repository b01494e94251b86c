resource "helm_release" "karpenter" {
  name      = "karpenter"
  namespace = "kube-system"
  chart     = "./charts/karpenter"
  values = [
    yamlencode({ settings = { clusterName = "shop", interruptionQueue = module.identity.queue } }),
    sensitive(yamlencode({ logLevel = "planted-in-values" })),
  ]
  set           = [{ name = "serviceAccount.annotations.eks\\.amazonaws\\.com/role-arn", value = module.identity.role }]
  set_sensitive = [{ name = "settings.batchMaxDuration", value = "planted-in-set-sensitive" }]
}
