package harness

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

type keyPair struct{ cert, key []byte }

func newAuthority(name string) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: name, NotBefore: time.Now().Add(-time.Hour)}, key)
	return &authority{cert: certificate, key: key}, err
}

func (a *authority) pem() []byte { return encodeCertificate(a.cert.Raw) }

func (a *authority) issue(template *x509.Certificate) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	template.NotBefore, template.NotAfter = a.cert.NotBefore, cmp.Or(template.NotAfter, a.cert.NotAfter)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	if err != nil {
		return keyPair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return keyPair{cert: encodeCertificate(der), key: keyPEM}, err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}

// writeCredentials makes the cluster's CA and the key files of an API server at ip.
func (c *Cluster) writeCredentials(ip string) error {
	var err error
	if c.ca, err = newAuthority("kubernetes"); err != nil {
		return err
	}
	server, err := c.ca.issue(&x509.Certificate{
		// The API server also shows this certificate to the kubelet.
		Subject:     pkix.Name{CommonName: "kube-apiserver", Organization: []string{mastersGroup}},
		DNSNames:    []string{"localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"},
		IPAddresses: []net.IP{net.ParseIP(ip), net.ParseIP(Primary().apiServiceIP)},
	})
	if err != nil {
		return err
	}
	frontProxyCA, err := newAuthority("front-proxy-ca")
	if err != nil {
		return err
	}
	frontProxy, err := frontProxyCA.issue(&x509.Certificate{Subject: pkix.Name{CommonName: "front-proxy-client"}})
	if err != nil {
		return err
	}
	// RSA, because that is what real clusters sign tokens with.
	tokenKey, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	tokenKeyPEM, err := keyutil.MarshalPrivateKeyToPEM(tokenKey)
	if err != nil {
		return err
	}
	return c.writeFiles(map[string]string{
		"ca.crt":                 string(c.ca.pem()),
		"apiserver.crt":          string(server.cert),
		"apiserver.key":          string(server.key),
		"front-proxy-ca.crt":     string(frontProxyCA.pem()),
		"front-proxy-client.crt": string(frontProxy.cert),
		"front-proxy-client.key": string(frontProxy.key),
		"sa.key":                 string(tokenKeyPEM),
	})
}
