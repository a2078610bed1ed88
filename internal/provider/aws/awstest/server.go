// Package awstest serves a small AWS on loopback, for tests that use the real SDK.
// It has what moto lacks: shortages, paging, idempotency, delay, faults, prices,
// aliases, reservations and Savings Plans. It also holds callers to the conditions of the IAM policy.
package awstest

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

// Names that the default State has.
const (
	Region  = "us-east-1"
	Cluster = "demo"
	Queue   = "demo-interruptions"
	Role    = "demo-node"
	Profile = "demo-own-profile"
	// DiscoveryTag is on its subnets and security groups, with Cluster as the value.
	DiscoveryTag = "karpenter.sh/discovery"
)

// Fault is an error that AWS returns.
type Fault struct {
	Status        int
	Code, Message string
	// LaterPages spares a listing's first page.
	LaterPages bool
}

// Throttled returns EC2's answer to too many calls.
func Throttled() *Fault {
	return &Fault{Status: http.StatusServiceUnavailable, Code: "RequestLimitExceeded", Message: "Request limit exceeded."}
}

// Denied returns EC2's answer to a call that the role does not allow.
func Denied() *Fault {
	return &Fault{Status: http.StatusForbidden, Code: "UnauthorizedOperation", Message: "You are not authorized to perform this operation."}
}

func refuse(code, format string, args ...any) *Fault {
	return &Fault{Status: http.StatusBadRequest, Code: code, Message: fmt.Sprintf(format, args...)}
}

// Server is one region of one account.
type Server struct {
	URL string

	mu    sync.Mutex
	state State
	// stalled holds, by action, a channel that its calls wait for.
	stalled sync.Map
	waiting atomic.Int64
}

// Start serves the default State until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	state, err := defaultState()
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{state: state}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Do reads or changes the state, between two calls.
func (s *Server) Do(act func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	act(&s.state)
}

// Fail makes every call of an action fail, until it is given nil.
func (s *Server) Fail(action string, fault *Fault) {
	s.Do(func(state *State) { state.faults[action] = fault })
}

// Stall keeps the calls of an action waiting until resume is called.
func (s *Server) Stall(action string) (resume func()) {
	gate := make(chan struct{})
	s.stalled.Store(action, gate)
	return sync.OnceFunc(func() { close(gate) })
}

// Waiting returns how many calls are stalled now.
func (s *Server) Waiting() int { return int(s.waiting.Load()) }

// Calls returns the parameters of each call of an action so far. Those of the JSON services are empty.
func (s *Server) Calls(action string) (calls []url.Values) {
	s.Do(func(state *State) { calls = state.calls[action] })
	return calls
}

// Config points the SDK at an endpoint, with dummy credentials and no pause between retries.
func Config(endpoint string) aws.Config {
	return aws.Config{
		Region: Region, BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
		Retryer: func() aws.Retryer { return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond) },
	}
}

// Environment does the same for a process.
func Environment(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_REGION=" + Region, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// request is a call of any of the services.
type request struct {
	action string
	// form holds the parameters for EC2 and IAM, and body those for the others.
	form url.Values
	body struct {
		Name, QueueName, ReceiptHandle, NextToken, SavingsPlanID string
		States                                                   []string
		Filters                                                  []jsonFilter
	}
}

// jsonFilter has a Field and a Value for Pricing, and a Name and Values for Savings Plans.
type jsonFilter struct {
	Field, Value, Name string
	Values             []string
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call request
	_, call.action, _ = strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	if strings.HasPrefix(r.URL.Path, "/DescribeSavingsPlan") {
		call.action = r.URL.Path[1:]
	}
	if call.action != "" {
		_ = json.NewDecoder(r.Body).Decode(&call.body) // the SDK sends valid JSON
	} else if name, ok := strings.CutPrefix(r.URL.Path, "/clusters/"); ok {
		call.action, call.body.Name = "DescribeCluster", name
	} else if arn, ok := strings.CutPrefix(r.URL.Path, "/managedresources/"); ok {
		call.action, call.body.Name = "GetManagedResource", arn
	} else {
		call.action = r.PostFormValue("Action")
		call.form = r.PostForm
	}
	if call.action == "ReceiveMessage" {
		time.Sleep(50 * time.Millisecond) // in place of the long poll
	}
	if gate, stalled := s.stalled.Load(call.action); stalled && call.form.Get("DryRun") == "" {
		s.waiting.Add(1)
		select {
		case <-gate.(chan struct{}):
		case <-r.Context().Done():
		}
		s.waiting.Add(-1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.calls[call.action] = append(s.state.calls[call.action], call.form)
	var reply any
	fault := s.state.faults[call.action]
	if fault == nil || fault.LaterPages && cmp.Or(call.form.Get("NextToken"), call.body.NextToken) == "" {
		reply, fault = s.state.answer(&call)
	}
	if call.action == "CreateFleet" && fault == nil && s.state.LoseReplies {
		panic(http.ErrAbortHandler)
	}
	// A client that has hung up needs no reply.
	if call.form == nil {
		_ = writeJSON(w, reply, fault)
	} else {
		_ = writeXML(w, &call, reply, fault)
	}
}

func writeJSON(w http.ResponseWriter, reply any, fault *Fault) error {
	if fault != nil {
		w.Header().Set("X-Amzn-Errortype", fault.Code)
		w.WriteHeader(fault.Status)
		reply = object{"__type": fault.Code, "message": fault.Message}
	}
	return json.NewEncoder(w).Encode(reply)
}

func writeXML(w http.ResponseWriter, call *request, reply any, fault *Fault) error {
	iam, root := call.form.Get("Version") == "2010-05-08", call.action+"Response"
	if fault != nil {
		w.WriteHeader(fault.Status)
	}
	switch {
	case fault != nil && iam:
		root, reply = "ErrorResponse", object{"Error": object{"Code": fault.Code, "Message": fault.Message}}
	case fault != nil:
		root, reply = "Response", object{"Errors": object{"Error": object{"Code": fault.Code, "Message": fault.Message}}}
	case iam:
		reply = object{call.action + "Result": reply}
	}
	return xml.NewEncoder(w).EncodeElement(reply, xml.StartElement{Name: xml.Name{Local: root}})
}

func (s *State) answer(call *request) (any, *Fault) {
	handler := map[string]func(*request) (object, *Fault){
		"DescribeInstanceTypes": s.describeTypes, "DescribeInstanceTypeOfferings": s.describeOfferings,
		"DescribeSpotPriceHistory": s.describeSpotPrices,
		"DescribeSubnets":          s.describeSubnets, "DescribeSecurityGroups": s.describeGroups, "DescribeImages": s.describeImages,
		"DescribeCapacityReservations": s.describeReservations, "DescribePlacementGroups": s.describePlacementGroups,
		"CreateLaunchTemplate": s.createTemplate, "DescribeLaunchTemplates": s.describeTemplates, "DeleteLaunchTemplate": s.deleteTemplate,
		"CreateFleet": s.createFleet, "RunInstances": s.runInstances, "DescribeInstances": s.describeInstances,
		"DescribeInstanceStatus": s.describeStatus, "TerminateInstances": s.terminate, "CreateTags": s.createTags,
		"GetInstanceProfile": s.getProfile, "ListInstanceProfiles": s.listProfiles, "CreateInstanceProfile": s.createProfile,
		"DeleteInstanceProfile": s.deleteProfile, "AddRoleToInstanceProfile": s.setRole, "RemoveRoleFromInstanceProfile": s.setRole,
		"DescribeCluster": s.describeCluster, "GetParameter": s.getParameter, "GetProducts": s.getProducts,
		"GetQueueUrl": s.getQueueURL, "ReceiveMessage": s.receive, "DeleteMessage": s.deleteMessage,
		"DescribeSavingsPlans": s.describeSavingsPlans, "DescribeSavingsPlanRates": s.describeRates,
		"DescribeReservedInstances": s.describeReservedInstances, "GetManagedResource": s.getManagedResource,
	}[call.action]
	if handler == nil {
		return nil, Denied()
	}
	return handler(call)
}
