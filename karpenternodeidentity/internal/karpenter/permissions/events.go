package permissions

import "strings"

// IsAWSQueueKey reports whether id is the AWS managed KMS key for SQS, which EventBridge cannot use.
func IsAWSQueueKey(id string) bool { return strings.HasSuffix(id, "alias/aws/sqs") }

// Event is an EventBridge event that the controller reads from its queue.
type Event struct {
	// ID is part of logical IDs and EventBridge rule names, and must never change.
	ID         string
	Source     string
	DetailType string
	Since      int
	// Purpose is the feature that requires the event, or [Always].
	Purpose Purpose
}

// Events lists the events of every release.
var Events = []Event{
	{"ScheduledChange", "aws.health", "AWS Health Event", 0, Always},
	{"SpotInterruption", "aws.ec2", "EC2 Spot Instance Interruption Warning", 0, Always},
	{"Rebalance", "aws.ec2", "EC2 Instance Rebalance Recommendation", 0, Always},
	{"StateChange", "aws.ec2", "EC2 Instance State-change Notification", 0, Always},
	{"ReservationInterruption", "aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning", 10, CapacityReservations},
}
