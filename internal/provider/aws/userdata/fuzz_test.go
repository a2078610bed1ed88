package userdata

import (
	"strings"
	"testing"
)

// Whatever the user wrote, the step that joins the cluster must arrive whole, as the last part.
func FuzzMergeMIME(f *testing.F) {
	f.Add("#!/bin/sh\necho --//\n")
	f.Add("Content-Type: text/cloud-config\n\na: b")
	f.Add("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n--B\nContent-Type: text/x-shellscript\n\necho\n--B--\n")
	f.Add("Content-Type: text/plain\nA: \x7f")
	f.Fuzz(func(t *testing.T, own string) {
		const join = "#!/bin/sh\njoin\n"
		given, err := ownParts(own, shellType)
		if err != nil {
			return
		}
		merged := writeMIME(append(given, newPart(shellType, join)))
		parts, err := readMIME(merged)
		if err != nil || len(parts) == 0 || parts[len(parts)-1].body != join {
			t.Fatalf("%q gives %q, which reads as %q, %v", own, merged, parts, err)
		}
		if strings.HasPrefix(own, "#!") && parts[0].body != own {
			t.Errorf("the script %q became %q", own, parts[0].body)
		}
	})
}
