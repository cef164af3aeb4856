package lab

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// credentials are made afresh for each cluster.
type credentials struct {
	certificate, key []byte
	adminToken       string

	certificateFile, keyFile, signingKeyFile, tokenFile string
}

func newCredentials(dir string) (credentials, error) {
	c := credentials{
		adminToken:      rand.Text(),
		certificateFile: filepath.Join(dir, "serving.crt"), keyFile: filepath.Join(dir, "serving.key"),
		signingKeyFile: filepath.Join(dir, "signing.key"), tokenFile: filepath.Join(dir, "tokens.csv"),
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return c, err
	}
	if c.certificate, c.key, err = cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil); err != nil {
		return c, err
	}
	return c, errors.Join(
		os.WriteFile(c.certificateFile, c.certificate, 0o600),
		os.WriteFile(c.keyFile, c.key, 0o600),
		os.WriteFile(c.signingKeyFile, signingKey, 0o600),
		os.WriteFile(c.tokenFile, []byte(c.adminToken+",admin,admin,system:masters\n"), 0o600),
	)
}
