# Rebuilds and redeploys on a change:  make tilt

# Tilt follows KUBECONFIG, and `make up` does not. This check stands in for Tilt's own list of safe contexts.
allow_k8s_contexts(k8s_context())
ours = str(local('eval "$(make -s --no-print-directory env)" && echo "$KUBECONFIG"', quiet=True, echo_off=True)).strip()
if os.getenv('KUBECONFIG') != ours:
    fail('KUBECONFIG is not the development cluster. Run: make tilt')
watch_settings(ignore=['**/__pycache__', '**/*_test.go'])

helm = 'helm --namespace sandboxrun-system'
k8s_custom_deploy(
    'sandboxrun',
    apply_cmd='make -s up >&2 && %s get manifest sandboxrun | kubectl get --filename - --output yaml' % helm,
    delete_cmd='%s uninstall --ignore-not-found sandboxrun' % helm,
    deps=['operator', 'images', 'manifests', 'requirements'],
)
local_resource('generated files', cmd='make -s generate', deps=['operator/sandboxrun/api', 'operator/sandboxrun/common'])
