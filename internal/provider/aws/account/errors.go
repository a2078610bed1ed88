package account

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Code returns AWS's name for an error, or nothing if AWS did not answer.
func Code(err error) string {
	if fault, ok := errors.AsType[smithy.APIError](err); ok {
		return fault.ErrorCode()
	}
	return ""
}

// ErrorText returns AWS's text for an error, without the request's ID.
func ErrorText(err error) string {
	if fault, ok := errors.AsType[smithy.APIError](err); ok {
		return fault.ErrorMessage()
	}
	return err.Error()
}

// IsFailedCall reports whether an error is that of a call to AWS, answered or not.
func IsFailedCall(err error) bool {
	_, ok := errors.AsType[*smithy.OperationError](err)
	return ok
}

// IsThrottled reports whether AWS turned the call away for its rate.
func IsThrottled(err error) bool { return IsThrottleCode(Code(err)) }

// IsThrottleCode reports the same of a code, as a fleet's reply holds them.
func IsThrottleCode(code string) bool {
	_, ok := retry.DefaultThrottleErrorCodes[code]
	return ok
}

// IsDenied reports whether the role lacks a permission.
func IsDenied(err error) bool {
	return slices.Contains([]string{"UnauthorizedOperation", "AccessDenied", "AccessDeniedException", "AuthFailure"}, Code(err))
}

// IsRefused reports whether AWS rejected the request itself, so that it had no effect and would fail again.
func IsRefused(err error) bool {
	reply, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || IsThrottled(err) {
		return false
	}
	status := reply.HTTPStatusCode()
	return status >= http.StatusBadRequest && status < http.StatusInternalServerError && status != http.StatusRequestTimeout
}

// IsServerError reports whether AWS answered that it could not serve the call, other than for its rate.
func IsServerError(err error) bool {
	reply, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return ok && !IsThrottled(err) && reply.HTTPStatusCode() >= http.StatusInternalServerError
}

// IsTemplateMissing reports whether a code says that a launch template does not exist.
func IsTemplateMissing(code string) bool {
	return code == "InvalidLaunchTemplateName.NotFoundException" || code == "InvalidLaunchTemplateId.NotFound"
}

// IsGone reports whether a code says that an image or a security group no longer exists.
func IsGone(code string) bool {
	return slices.Contains([]string{
		"InvalidAMIID.NotFound", "InvalidAMIID.Unavailable", "InvalidGroup.NotFound", "InvalidSecurityGroupID.NotFound",
	}, code)
}

func isUnknownInstance(err error) bool {
	return slices.Contains([]string{"InvalidInstanceID.NotFound", "InvalidInstanceID.Malformed"}, Code(err))
}

// unknownInstances returns the IDs that an error lists, as in "The instance IDs 'i-1, i-2' do not exist".
func unknownInstances(err error) []string {
	if !isUnknownInstance(err) {
		return nil
	}
	_, rest, _ := strings.Cut(ErrorText(err), "'")
	list, _, _ := strings.Cut(rest, "'")
	return strings.Split(list, ", ")
}

// except returns nil for an error with one of the codes.
func except(err error, codes ...string) error {
	if slices.Contains(codes, Code(err)) {
		return nil
	}
	return err
}
