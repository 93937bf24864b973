package values

import (
	_ "crypto/sha256" // the digest algorithm of image references
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/internal/pki"
	"example.com/linkerd/pkg/inject"
)

// checkFormat holds text to the format that its field's tag names.
func checkFormat(format, text string) error {
	var ok bool
	var want string
	switch format {
	case "":
		return nil
	case "namespace":
		ok, want = len(validation.IsDNS1123Label(text)) == 0, "a namespace: at most 63 lower-case letters, digits and hyphens"
	case "domain":
		ok, want = len(validation.IsDNS1123Subdomain(text)) == 0, "a lower-case DNS name, such as cluster.local"
	case "label":
		ok, want = len(validation.IsValidLabelValue(text)) == 0, "a label value: at most 63 letters, digits, '-', '_' and '.'"
	case "count":
		digits := strings.TrimSuffix(text, "%")
		number, err := strconv.ParseUint(digits, 10, 8)
		ok, want = err == nil && number <= 100 && strconv.FormatUint(number, 10) == digits,
			"a number or a percentage from 0 to 100, such as 1 or 25%"
	case "quantity":
		quantity, err := resource.ParseQuantity(text)
		ok, want = err == nil && quantity.Sign() >= 0, "a quantity, such as 100m or 64Mi"
	case "duration":
		duration, err := time.ParseDuration(text)
		ok, want = err == nil && duration >= 0, "a duration, such as 20s or 24h"
	case "retention":
		duration, err := parseRetention(text)
		ok, want = err == nil && duration >= 0, "a duration, such as 6h or 7d"
	case "image":
		ok, want = isImage(text), "an image, such as example.com/team/name:1.2"
	case "repository":
		ok, want = isImage(text+":tag") && !strings.Contains(text, "@"), "an image name without a tag, such as example.com/team/name"
	case "registry":
		ok, want = isImage(text+"/name"), "a registry and path, such as example.com/team"
	case "tag":
		ok, want = isImage("name:"+text) && !strings.Contains(text, "/"), "an image tag, such as 1.2"
	case "url":
		ok, want = isURL(text), "an http or https URL"
	case "address":
		parsed, err := url.Parse("//" + text)
		ok, want = err == nil && parsed.Host == text && parsed.Hostname() != "" &&
			parsed.Port() != "", "a host and port, such as alertmanager.monitoring:9093"
	case "cidrs":
		ok, want = areCIDRs(text), "a list of CIDRs, such as 10.0.0.0/8,fd00::/8"
	case "ports":
		_, err := inject.ParsePorts(text)
		return err
	case "certificates":
		if strings.Contains(text, "PRIVATE KEY") {
			return errors.New("holds a private key, and would be stored in a ConfigMap; give only certificates")
		}
		_, err := pki.ParseCerts([]byte(text))
		return err
	default:
		return fmt.Errorf("the schema names the unknown format %q", format)
	}
	if !ok {
		return fmt.Errorf("%s is not %s", quote(text), want)
	}
	return nil
}

func isImage(text string) bool {
	_, err := reference.ParseNormalizedNamed(text)
	return err == nil
}

func isURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != ""
}

func areCIDRs(text string) bool {
	for cidr := range strings.SplitSeq(text, ",") {
		if _, err := netip.ParsePrefix(strings.TrimSpace(cidr)); err != nil {
			return false
		}
	}
	return true
}
