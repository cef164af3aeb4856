package lab

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"

	"github.com/tenure/tenure/internal/test/lab/relay"
)

// LeaseRule grants the verbs on Leases.
func LeaseRule(verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"}, Verbs: verbs}
}

// CoreRule grants the verbs on a resource of the core group.
func CoreRule(resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: verbs}
}

// AnyRule grants the verbs on everything.
func AnyRule(verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: verbs}
}

// CandidateRules are the rights that the docs ask for.
func CandidateRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{LeaseRule("get", "create", "update", "watch"), CoreRule("events", "create")}
}

// SliceRule grants the verbs on EndpointSlices.
func SliceRule(verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		APIGroups: []string{"discovery.k8s.io"},
		Resources: []string{"endpointslices"},
		Verbs:     verbs,
	}
}

// ServiceRules are the rights that the docs ask for, for a candidate that keeps a Service.
func ServiceRules() []rbacv1.PolicyRule {
	return append(CandidateRules(), CoreRule("services", "get"), SliceRule("get", "create", "update", "watch"))
}

// NewNamespace makes a namespace, and returns its name.
func (c *Cluster) NewNamespace(ctx context.Context) (string, error) {
	namespace, err := c.Client.CoreV1().Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "lab-"}}, metav1.CreateOptions{})
	return namespace.Name, err
}

// Account is a service account.
type Account struct {
	Namespace, Name string
	// Config carries its token.
	Config *rest.Config
}

// NewAccount makes a service account with these rights in its namespace.
func (c *Cluster) NewAccount(ctx context.Context, namespace string, rules ...rbacv1.PolicyRule) (Account, error) {
	accounts := c.Client.CoreV1().ServiceAccounts(namespace)
	created, err := accounts.Create(
		ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{GenerateName: "account-"}}, metav1.CreateOptions{},
	)
	if err != nil {
		return Account{}, err
	}
	account := Account{Namespace: namespace, Name: created.Name}
	if account.Config, err = c.Login(ctx, namespace, created.Name, nil); err != nil {
		return Account{}, err
	}
	return account, c.Grant(ctx, account, namespace, rules...)
}

// Login returns a config with a token of the service account, which may be bound to a Pod or a Node.
func (c *Cluster) Login(
	ctx context.Context, namespace, account string, boundTo *authenticationv1.BoundObjectReference,
) (*rest.Config, error) {
	token, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: ptr.To[int64](24 * 60 * 60),
			BoundObjectRef:    boundTo,
		},
	}, metav1.CreateOptions{})
	config := rest.AnonymousClientConfig(c.Admin)
	config.BearerToken, config.QPS = token.Status.Token, 0
	return config, err
}

// NewPod makes a running Pod on the node, under the account, and returns a config with the token that the Pod would
// get. All the pods of one account are siblings.
func (c *Cluster) NewPod(ctx context.Context, account Account, name, node string) (*rest.Config, error) {
	pods := c.Client.CoreV1().Pods(account.Namespace)
	pod, err := pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": account.Name}},
		Spec: corev1.PodSpec{
			NodeName:           node,
			ServiceAccountName: account.Name,
			Containers:         []corev1.Container{{Name: "app", Image: "app"}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	if _, err := pods.Patch(
		ctx, name, types.MergePatchType, []byte(`{"status":{"phase":"Running"}}`), metav1.PatchOptions{}, "status",
	); err != nil {
		return nil, err
	}
	return c.Login(
		ctx, account.Namespace, account.Name,
		&authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: name, UID: pod.UID},
	)
}

// NewNode makes a Node with no machine behind it.
func (c *Cluster) NewNode(ctx context.Context, name, zone string) error {
	_, err := c.Client.CoreV1().Nodes().Create(
		ctx,
		&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: zone}},
		},
		metav1.CreateOptions{},
	)
	return err
}

// Grant adds rights in a namespace, or everywhere if that is empty, and waits until they are in force.
func (c *Cluster) Grant(ctx context.Context, account Account, namespace string, rules ...rbacv1.PolicyRule) error {
	if len(rules) == 0 {
		return nil
	}
	rbac, meta := c.Client.RbacV1(), metav1.ObjectMeta{GenerateName: "lab-"}
	role, err := rbac.ClusterRoles().Create(
		ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{},
	)
	if err != nil {
		return err
	}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name}
	if namespace == "" {
		_, err = rbac.ClusterRoleBindings().Create(
			ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}, metav1.CreateOptions{},
		)
	} else {
		_, err = rbac.RoleBindings(namespace).
			Create(ctx, &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}, metav1.CreateOptions{})
	}
	if err != nil {
		return err
	}

	rule := rules[0]
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: fmt.Sprintf("system:serviceaccount:%s:%s", account.Namespace, account.Name),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0],
		},
	}}
	if len(rule.ResourceNames) > 0 {
		review.Spec.ResourceAttributes.Name = rule.ResourceNames[0]
	}
	return wait.PollUntilContextTimeout(
		ctx,
		20*time.Millisecond,
		time.Minute,
		true,
		func(ctx context.Context) (bool, error) {
			answer, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			return answer.Status.Allowed, err
		},
	)
}

// Kubeconfig writes the config to a file, and returns its path.
func (c *Cluster) Kubeconfig(config *rest.Config, namespace string) (string, error) {
	path := c.NewFile("kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"lab": {Server: config.Host, CertificateAuthorityData: config.CAData},
		},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"lab": {Token: config.BearerToken}},
		Contexts: map[string]*clientcmdapi.Context{
			"lab": {Cluster: "lab", AuthInfo: "lab", Namespace: namespace},
		},
		CurrentContext: "lab",
	}, path)
}

// NewRelay starts a relay for one client, and returns it with a config that goes through it.
func (c *Cluster) NewRelay(config *rest.Config) (*relay.Relay, *rest.Config, error) {
	certificate, err := c.Certificate()
	if err != nil {
		return nil, nil, err
	}
	r, err := relay.Start(c.Admin, certificate)
	if err != nil {
		return nil, nil, err
	}
	c.OnStop(r.Close)
	relayed := rest.CopyConfig(config)
	relayed.Host = r.URL()
	return r, relayed, nil
}
