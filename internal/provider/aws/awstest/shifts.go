package awstest

import (
	"net/http"
	"time"
)

const clusterARN = "arn:aws:eks:" + Region + ":" + accountID + ":cluster/" + Cluster

// ZonalShift is one of the cluster's shifts in ARC.
type ZonalShift struct {
	ZoneID string
	// Expires is zero for an autoshift.
	Expires time.Time
	// Overridden ones are listed as NOT_APPLIED.
	Overridden bool
}

func (s *State) getManagedResource(call *request) (object, *Fault) {
	if call.body.Name != clusterARN || s.NoZonalShift {
		return nil, &Fault{Status: http.StatusNotFound, Code: "ResourceNotFoundException", Message: "Resource not found"}
	}
	shifts, autoshifts := []object{}, []object{}
	for _, shift := range s.ZonalShifts {
		body := object{"awayFrom": shift.ZoneID, "appliedStatus": "APPLIED"}
		if shift.Overridden {
			body["appliedStatus"] = "NOT_APPLIED"
		}
		if shift.Expires.IsZero() {
			autoshifts = append(autoshifts, body)
		} else {
			body["expiryTime"] = shift.Expires.Unix()
			shifts = append(shifts, body)
		}
	}
	return object{"arn": clusterARN, "zonalShifts": shifts, "autoshifts": autoshifts}, nil
}
