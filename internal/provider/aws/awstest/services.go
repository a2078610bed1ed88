package awstest

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

// What DescribeCluster says.
const (
	ClusterEndpoint = "https://demo.eks.invalid"
	ServiceCIDR     = "10.100.0.0/16"
)

func (s *State) describeCluster(call *request) (object, *Fault) {
	if call.body.Name != Cluster {
		return nil, &Fault{
			Status: http.StatusNotFound, Code: "ResourceNotFoundException", Message: "No cluster found for name: " + call.body.Name,
		}
	}
	return object{"cluster": object{
		"arn": clusterARN, "endpoint": ClusterEndpoint, "version": s.Version, "kubernetesNetworkConfig": object{"serviceIpv4Cidr": ServiceCIDR},
	}}, nil
}

func (s *State) getParameter(call *request) (object, *Fault) {
	value, ok := s.Parameters[call.body.Name]
	if !ok {
		return nil, refuse("ParameterNotFound", "")
	}
	return object{"Parameter": object{"Value": value}}, nil
}

func (s *State) getProducts(call *request) (object, *Fault) {
	metal := slices.ContainsFunc(call.body.Filters, func(f jsonFilter) bool {
		return f.Field == "productFamily" && f.Value == "Compute Instance (bare metal)"
	})
	var products []string
	for _, t := range s.Types {
		if metal == (t.Hypervisor == "") {
			products = append(products, fmt.Sprintf(
				`{"product":{"attributes":{"instanceType":%q}},"terms":{"OnDemand":{"a":{"priceDimensions":{"b":{"pricePerUnit":{"USD":"%.10f"}}}}}}}`, t.Name, t.OnDemand))
		}
	}
	products, next := page(products, call.body.NextToken)
	return object{"PriceList": products, "NextToken": next}, nil
}

func (s *State) getQueueURL(call *request) (object, *Fault) {
	if call.body.QueueName != Queue {
		return nil, refuse("QueueDoesNotExist", "The specified queue does not exist.")
	}
	return object{"QueueUrl": "https://sqs.invalid/" + accountID + "/" + Queue}, nil
}

func (m *Message) receipt() string { return fmt.Sprintf("%p", m) }

// receive hides a message for a second, whatever the caller asks, so that tests soon see it come again.
func (s *State) receive(*request) (object, *Fault) {
	var messages []object
	for _, m := range s.Messages {
		if len(messages) < 10 && time.Now().After(m.visibleAt) {
			m.visibleAt = time.Now().Add(time.Second)
			messages = append(messages, object{"Body": m.Body, "ReceiptHandle": m.receipt()})
		}
	}
	return object{"Messages": messages}, nil
}

func (s *State) deleteMessage(call *request) (object, *Fault) {
	s.Messages = slices.DeleteFunc(s.Messages, func(m *Message) bool { return m.receipt() == call.body.ReceiptHandle })
	return object{}, nil
}
