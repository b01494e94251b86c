package e2e

import (
	"cmp"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
)

const price = `{"product": {"attributes": {"instanceType": %q}},
	"terms": {"OnDemand": {"a": {"priceDimensions": {"a": {"pricePerUnit": {"USD": "%f"}}}}}}}`

// autoModeCluster is the one name that EKS describes as running Auto Mode.
const autoModeCluster = "auto-mode"

// json serves EKS, SSM, pricing and SQS.
func (f *fakeAWS) json(c *call) apiResponse {
	var in struct{ Name, QueueName, QueueURL string }
	if c.Method == http.MethodPost && json.NewDecoder(c.Body).Decode(&in) != nil {
		return apiResponse{"SerializationException", "no JSON"}
	}
	_, c.operation, _ = strings.Cut(c.Header.Get("X-Amz-Target"), ".")
	if name, ok := strings.CutPrefix(c.URL.Path, "/clusters/"); ok && c.Method == http.MethodGet {
		c.operation, in.Name = "DescribeCluster", name
	}
	action, queue := c.service+":"+c.operation, path.Base(in.QueueName+in.QueueURL)
	resource, respond := "arn:aws:sqs:"+region+":"+account+":"+queue, newStaticResponse("{}")
	switch action {
	case "eks:DescribeCluster":
		resource = "arn:aws:eks:" + region + ":" + account + ":cluster/" + in.Name
		respond = func() apiResponse {
			return apiResponse{body: string(must(json.Marshal(object{"cluster": object{
				"name": in.Name, "arn": resource, "version": cmp.Or(f.stack.kubernetesVersion, apiServerVersion), "status": "ACTIVE", "endpoint": f.endpoint,
				"computeConfig":        map[string]object{autoModeCluster: {"enabled": true}}[in.Name],
				"certificateAuthority": object{"data": f.authority}, "kubernetesNetworkConfig": object{"serviceIpv4Cidr": "10.100.0.0/16"},
			}})))}
		}
	case "ssm:GetParameter":
		resource = "arn:aws:ssm:" + region + "::parameter" + in.Name
		respond = func() apiResponse { return apiResponse{"ParameterNotFound", in.Name} }
		if found, exists := findImage(in.Name); exists {
			respond = func() apiResponse {
				f.images[found.id] = found
				return apiResponse{body: `{"Parameter": {"Value": "` + found.id + `"}}`}
			}
		}
	case "pricing:GetProducts":
		var prices []string
		for _, t := range instanceTypes {
			prices = append(prices, fmt.Sprintf(price, t.name, t.price()))
		}
		resource, respond = "*", newStaticResponse(string(must(json.Marshal(object{"PriceList": prices}))))
	case "sqs:GetQueueUrl":
		respond = newStaticResponse(fmt.Sprintf(`{"QueueUrl": "%s/%s/%s"}`, f.url, account, queue))
	case "sqs:DeleteMessage":
		respond = func() apiResponse {
			f.inFlight--
			return apiResponse{body: "{}"}
		}
	case "sqs:ReceiveMessage":
	default:
		return f.rejectUnmodelledCall(c)
	}
	a := f.handleWithLock(func(c *call) apiResponse { return f.respondIfAllowed(c, respond, newRequest(action, resource)) }, c)
	if action == "sqs:ReceiveMessage" && a.code == "" {
		return f.longPoll(c)
	}
	return a
}

func (f *fakeAWS) longPoll(c *call) apiResponse {
	select {
	case body := <-f.mail:
		return f.handleWithLock(func(*call) apiResponse {
			f.inFlight++
			return apiResponse{body: fmt.Sprintf(`{"Messages": [{"MessageId": "1", "ReceiptHandle": "1", "Body": %q, "MD5OfBody": "%x"}]}`, body, md5.Sum([]byte(body)))}
		}, c)
	case <-c.Context().Done():
	case <-f.t.Context().Done():
	}
	return apiResponse{body: "{}"}
}
