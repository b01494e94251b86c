apiVersion: v2
name: karpenter
version: 1.14.1
