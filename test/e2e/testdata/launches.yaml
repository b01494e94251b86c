# What the mutator of launches_test.go starts from: parts of classes, pools and Helm values as people write them.
# It pairs them at random, so not every pair launches. The test adds the profile, the subnets and the security group.
EC2NodeClass:
  - amiSelectorTerms: [{alias: al2023@latest}]
    tags: {team: blue}
    metadataOptions: {httpEndpoint: enabled, httpPutResponseHopLimit: 2, httpTokens: required}
  - amiSelectorTerms: [{alias: al2023@v20251023}]
    blockDeviceMappings:
      - {deviceName: /dev/xvda, ebs: {volumeSize: 20Gi, volumeType: gp3, iops: 3000, throughput: 125, encrypted: true}}
    userData: |
      #!/bin/bash
      echo started
  - amiSelectorTerms: [{alias: al2023@latest}]
    instanceStorePolicy: RAID0
    kubelet: {maxPods: 30, podsPerCore: 8, clusterDNS: [10.100.0.10], kubeReserved: {cpu: 200m, memory: 500Mi}}
    userData: |
      apiVersion: node.eks.aws/v1alpha1
      kind: NodeConfig
      spec: {kubelet: {config: {shutdownGracePeriod: 30s}}}
  - amiSelectorTerms: [{alias: al2023@latest}]
    detailedMonitoring: true
    kubelet: {systemReserved: {cpu: 100m, memory: 100Mi}, evictionHard: {memory.available: 5%}}
    userData: |
      MIME-Version: 1.0
      Content-Type: multipart/mixed; boundary="B"

      --B
      Content-Type: text/x-shellscript

      #!/bin/bash
      echo started
      --B--
  - amiSelectorTerms: [{alias: bottlerocket@latest}]
    blockDeviceMappings:
      - {deviceName: /dev/xvda, ebs: {volumeSize: 4Gi, volumeType: gp3}}
      - {deviceName: /dev/xvdb, rootVolume: true, ebs: {volumeSize: 50Gi, volumeType: io2, iops: 5000}}
    userData: |
      [settings.kubernetes]
      kube-api-qps = 30
  - amiSelectorTerms: [{alias: bottlerocket@v1.49.0}]
    kubelet: {maxPods: 58}
  - amiSelectorTerms: [{alias: windows2022@latest}]
    blockDeviceMappings: [{deviceName: /dev/sda1, ebs: {volumeSize: 50Gi, volumeType: gp2}}]
    userData: Write-Host started
  - amiSelectorTerms: [{alias: al2@latest}]
    associatePublicIPAddress: false
  - amiFamily: AL2023
    amiSelectorTerms: [{name: ours-*}]
NodePool:
  - limits: {cpu: "100", memory: 400Gi}
    template:
      spec:
        nodeClassRef: &class {group: karpenter.k8s.aws, kind: EC2NodeClass, name: self}
        requirements:
          - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
          - {key: kubernetes.io/arch, operator: In, values: [amd64]}
          - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
          - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
  - weight: 10
    template:
      metadata: {labels: {team: blue}}
      spec:
        nodeClassRef: *class
        taints: [{key: example.com/team, value: blue, effect: NoSchedule}]
        requirements:
          - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
          - {key: karpenter.k8s.aws/instance-family, operator: In, values: [m5, m6i, c5], minValues: 2}
          - {key: topology.kubernetes.io/zone, operator: In, values: [us-west-2a]}
  - template:
      spec:
        nodeClassRef: *class
        expireAfter: 168h
        requirements:
          - {key: kubernetes.io/arch, operator: In, values: [arm64]}
          - {key: kubernetes.io/os, operator: In, values: [linux]}
          - {key: karpenter.k8s.aws/instance-size, operator: In, values: [xlarge]}
  - disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 5m, budgets: [{nodes: 10%}]}
    template:
      spec:
        nodeClassRef: *class
        startupTaints: [{key: example.com/starting, effect: NoExecute}]
        requirements:
          - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}
  - template:
      spec:
        nodeClassRef: *class
        requirements:
          - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["4", "8"]}
          - {key: karpenter.k8s.aws/instance-memory, operator: Gt, values: ["8000"]}
          - {key: karpenter.k8s.aws/instance-hypervisor, operator: In, values: [nitro]}
          - {key: example.com/tier, operator: Exists}
  - template:
      spec:
        nodeClassRef: *class
        requirements:
          - {key: karpenter.k8s.aws/instance-gpu-manufacturer, operator: In, values: [nvidia]}
          - {key: karpenter.k8s.aws/instance-family, operator: NotIn, values: [g5]}
  - template:
      spec:
        nodeClassRef: *class
        requirements:
          - {key: kubernetes.io/os, operator: In, values: [windows]}
  - replicas: 1
    template:
      spec:
        nodeClassRef: *class
        requirements:
          - {key: karpenter.k8s.aws/instance-cpu-manufacturer, operator: In, values: [intel]}
Values:
  - logLevel: debug
    settings: {batchIdleDuration: 1s, vmMemoryOverheadPercent: 0.075, reservedENIs: "1"}
  - settings:
      preferencePolicy: Ignore
      minValuesPolicy: BestEffort
      clusterEndpoint: https://127.0.0.1
      featureGates: {spotToSpotConsolidation: true}
