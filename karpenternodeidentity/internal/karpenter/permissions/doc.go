// Package permissions describes the AWS permissions that each Karpenter release and its nodes require.
//
// The statements that the constructs grant ([Statements]) and the requests that the controller sends ([Scenario.Requests])
// come from two independent tables, so that each can be tested against the other.
package permissions
