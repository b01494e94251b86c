# Specs for TestValidationAgreesWithTheAPIServer to mutate. Together they use every field.
# Each is valid on the newest release; older releases refuse some.
EC2NodeClass:
- instanceProfile: nodes
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{id: subnet-0a1b}, {tags: {tier: private}}]
  securityGroupSelectorTerms: [{id: sg-0a1b}]
  tags: {team: blue, cost-centre: "42"}
  metadataOptions: {httpEndpoint: enabled, httpProtocolIPv6: disabled, httpPutResponseHopLimit: 2, httpTokens: required}
  detailedMonitoring: true
  associatePublicIPAddress: false
- role: nodes
  amiFamily: Bottlerocket
  amiSelectorTerms: [{id: ami-0a1b}, {name: golden-*, owner: self}, {tags: {approved: "yes"}}]
  subnetSelectorTerms: [{tags: {tier: "*"}}]
  securityGroupSelectorTerms: [{name: nodes}, {tags: {use: nodes}}]
  instanceStorePolicy: RAID0
  userData: "[settings]"
  context: reserved
  blockDeviceMappings:
  - {deviceName: /dev/xvda, ebs: {volumeSize: 4Gi, volumeType: gp3, iops: 3000, throughput: 125, deleteOnTermination: true}}
  - {deviceName: /dev/xvdb, rootVolume: true, ebs: {volumeSize: 17Ti, snapshotID: snap-1, encrypted: true, kmsKeyID: key}}
- role: nodes
  amiFamily: Windows2022
  amiSelectorTerms: [{alias: windows2022@latest}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{tags: {use: nodes}}]
  kubelet:
    maxPods: 110
    podsPerCore: 8
    clusterDNS: [10.0.0.10]
    cpuCFSQuota: true
    kubeReserved: {cpu: 200m, memory: 1.5Gi}
    systemReserved: {ephemeral-storage: 1G, pid: "1000"}
    evictionHard: {memory.available: 5%, nodefs.inodesFree: 10.5%}
    evictionSoft: {memory.available: 500Mi, pid.available: 100%}
    evictionSoftGracePeriod: {memory.available: 1m, pid.available: 30s}
    evictionMaxPodGracePeriod: 60
    imageGCHighThresholdPercent: 85
    imageGCLowThresholdPercent: 80
- instanceProfile: nodes
  amiFamily: Custom
  amiSelectorTerms: [{ssmParameter: /images/golden}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
  capacityReservationSelectorTerms: [{id: cr-0a1b}, {tags: {use: training}, ownerID: "111122223333"}]
  blockDeviceMappings: [{ebs: {snapshotID: snap-1, volumeInitializationRate: 200}}]
- instanceProfile: nodes
  amiSelectorTerms: [{alias: windows2025@latest}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
  capacityReservationSelectorTerms: [{instanceMatchCriteria: open}]
  ipPrefixCount: 1
- instanceProfile: nodes
  amiSelectorTerms: [{alias: bottlerocket@v1.40.0}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
  placementGroupSelector: {name: close}
  networkInterfaces:
  - {networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}
  - {networkCardIndex: 0, deviceIndex: 1, interfaceType: efa-only}
  - {networkCardIndex: 1, deviceIndex: 1, interfaceType: efa-only}
- instanceProfile: nodes
  amiSelectorTerms: [{alias: al2@v20250101}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
  placementGroupSelector: {id: pg-0a1b}
  connectionTracking: {tcpEstablishedTimeout: 600, udpStreamTimeout: 120, udpTimeout: 45}
  cpuOptions: {nestedVirtualization: enabled}
- role: nodes
  amiSelectorTerms: [{alias: bottlerocket@latest}]
  amiDriftAction: ReplaceRootVolume
  subnetSelectorTerms: [{tags: {tier: private}}]
  securityGroupSelectorTerms: [{name: nodes}]
  blockDeviceMappings:
  - {deviceName: /dev/xvda, ebs: {volumeSize: vcpus * 5 + 30, volumeType: gp3a}}
  - {deviceName: /dev/xvdb, ebs: {volumeSize: 64Ti, volumeType: io2a, iops: 3000}}
NodePool:
- weight: 10
  limits: {cpu: 100, memory: 400Gi}
  template:
    metadata:
      labels: {team: blue, node.kubernetes.io/use: web, karpenter.k8s.aws/instance-size: large}
      annotations: {example.com/owner: Blue team}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      expireAfter: 720h
      terminationGracePeriod: 1h30m
      requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
      - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
- disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 5m
    budgets:
    - {nodes: 20%, reasons: [Empty, Drifted]}
    - {nodes: "0", schedule: 0 9 * * mon-fri, duration: 8h30m}
    - {nodes: "3", schedule: "@daily", duration: 10m, reasons: [Underutilized]}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      expireAfter: Never
      requirements: [{key: kubernetes.io/arch, operator: NotIn, values: [arm64]}]
- template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: example.com/gpu, value: "true", effect: NoSchedule}]
      startupTaints: [{key: starting, effect: NoExecute, timeAdded: "2030-01-31T12:00:00Z"}]
      requirements:
      - {key: karpenter.k8s.aws/instance-family, operator: In, values: [m5, c5], minValues: 2}
      - {key: topology.kubernetes.io/zone, operator: Exists}
      - {key: kops.k8s.io/group, operator: DoesNotExist}
      - {key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ["33"]}
- replicas: 3
  limits: {nodes: 5}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: karpenter.k8s.aws/capacity-reservation-type, operator: Exists}
      - {key: karpenter.k8s.aws/instance-capability-flex, operator: In, values: ["false"]}
- template:
    metadata:
      labels: {node-role.kubernetes.io/worker: "", example.k8s.io/use: web}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: karpenter.k8s.aws/instance-memory, operator: Gte, values: ["4096"]}
      - {key: karpenter.k8s.aws/instance-tenancy, operator: In, values: [dedicated]}
- disruption: {consolidationPolicy: Balanced, consolidateAfter: Never}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: karpenter.k8s.aws/placement-group-partition, operator: Lte, values: ["3"]}]
NodeOverlay:
  - requirements: []
    price: "0.25"
  - requirements:
      - {key: karpenter.sh/nodepool, operator: In, values: [default]}
      - {key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["4"]}
    priceAdjustment: -12.5%
    weight: 10000
  - requirements:
      - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
      - {key: karpenter.k8s.aws/instance-gpu-name, operator: Exists}
    priceAdjustment: "+0.02"
    capacity: {example.com/device: 2, hugepages-2Mi: 1Gi}
