apiVersion: v2
name: karpenter-crd
version: 1.14.1
