import * as cdk from 'aws-cdk-lib';
import * as eks from 'aws-cdk-lib/aws-eks';

// Keep this call permanently: it lets another app deploy into the cluster and grant nodes access.
export function shareCluster(cluster: eks.ICluster) {
  const stack = cdk.Stack.of(cluster);
  for (const resource of cluster.node.findAll()) {
    if (cdk.CfnResource.isCfnResource(resource) && resource.cfnResourceType === 'Custom::AWSCDK-EKS-Cluster') {
      resource.addPropertyOverride('Config.accessConfig.authenticationMode', 'API_AND_CONFIG_MAP');
    }
  }
  const kubectl = eks.KubectlProvider.getOrCreate(stack, cluster);
  for (const [name, value] of Object.entries({
    ClusterName: cluster.clusterName,
    OidcProvider: cluster.openIdConnectProvider.openIdConnectProviderArn,
    KubectlFunction: kubectl.serviceToken,
    KubectlRole: kubectl.roleArn,
    KubectlHandlerRole: kubectl.handlerRole.roleArn,
  })) {
    new cdk.CfnOutput(stack, `Shared${name}`, { value, exportName: `${stack.stackName}-${name}` });
  }
}

// Call this until the old add-on is removed: resources that are then removed from the stack are retained in the cluster.
export function retainKubernetes(cluster: eks.ICluster) {
  cdk.RemovalPolicies.of(cdk.Stack.of(cluster)).retain({
    applyToResourceTypes: ['Custom::AWSCDK-EKS-HelmChart', 'Custom::AWSCDK-EKS-KubernetesResource'],
  });
}
