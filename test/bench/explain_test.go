//go:build linux

package bench

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	logLine = `{"level":"%s","time":"2026-03-01T10:00:00.000Z","logger":"controller","message":"%s","commit":"abc1234",` +
		`"controller":"nodeclaim.lifecycle","controllerGroup":"karpenter.sh","controllerKind":"NodeClaim",` +
		`"NodeClaim":{"name":"default-{n}"},"reconcileID":"00000000-0000-4000-8000-{n}",%s}` + "\n"
	denialText = `You are not authorized to perform this operation. User: arn:aws:sts::111122223333:assumed-role/karpenter/{n} ` +
		`is not authorized to perform: ec2:CreateTags on resource: arn:aws:ec2:eu-west-1:111122223333:instance/i-{n} because no ` +
		`identity-based policy allows the ec2:CreateTags action. Encoded authorization failure message: `
)

// writeLog repeats a pattern up to a size, with a new number for each "{n}".
func writeLog(b *testing.B, pattern string, size int) string {
	b.Helper()
	path := filepath.Join(b.TempDir(), "log")
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	out := bufio.NewWriter(file)
	for n, written := 0, 0; written < size; n++ {
		count, _ := out.WriteString(strings.ReplaceAll(pattern, "{n}", fmt.Sprintf("%012d", n))) // Flush returns the error.
		written += count
	}
	if err := out.Flush(); err != nil {
		b.Fatal(err)
	}
	if err := file.Close(); err != nil {
		b.Fatal(err)
	}
	return path
}

// The two sizes of the first log show that memory does not grow. The others are the slowest kinds of input.
func BenchmarkExplain(b *testing.B) {
	command := buildBinary(b, "../../karpenternodeidentity/cmd/karpenter-identity")
	message := denialText + strings.Repeat("Zx9-_kQ3", 40)
	routine := fmt.Sprintf(logLine, "INFO", "launched nodeclaim",
		`"provider-id":"aws:///eu-west-1a/i-{n}","instance-type":"m5.large"`)
	denied := fmt.Sprintf(logLine, "ERROR", "Reconciler error",
		`"error":"tagging nodeclaim, operation error EC2: CreateTags, api error UnauthorizedOperation: `+message+`"`)
	unknown := fmt.Sprintf(logLine, "ERROR", "Reconciler error",
		`"error":"patching nodeclaim \"default-{n}\", the object has been modified"`)
	event := `{"eventVersion":"1.10","userIdentity":{"type":"AssumedRole","arn":"arn:aws:sts::111122223333:assumed-role/karpenter/{n}"},` +
		`"eventSource":"ec2.amazonaws.com","eventName":"CreateTags","errorCode":"Client.UnauthorizedOperation","errorMessage":"` + message + `"},`
	mixed := strings.Repeat(routine, 8) + denied + unknown
	for _, c := range []struct {
		name, pattern string
		megabytes     int
	}{
		{"mixed-100MB", mixed, 100},
		{"mixed-1GB", mixed, 1000},
		{"only-denials-1GB", denied, 1000},
		{"only-unrecognized-1GB", unknown, 1000},
		{"cloudtrail-on-one-line-1GB", event, 1000},
	} {
		b.Run(c.name, func(b *testing.B) {
			cost := measureCommand(b, 1, command, "explain", writeLog(b, c.pattern, c.megabytes*1e6))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(c.megabytes)/cost.wall, "MB/s")
			b.ReportMetric(float64(c.megabytes)/cost.cpu, "MB/cpu-s")
			b.ReportMetric(cost.megabytes, "peak-MB")
		})
	}
}
