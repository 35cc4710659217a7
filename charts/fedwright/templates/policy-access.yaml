{{- /*
The operator mounts what an experiment names, so its author must be allowed the same. Whoever may create pods can
mount anything in the namespace already. Kubernetes affords an expression two questions to the authorizer and a policy
about 28, hence one validation for each claim, and a limit on claims that are granted one by one.
*/}}
{{- $namedClaims := 20 }}
{{- $claims := "authorizer.group('').resource('persistentvolumeclaims').namespace(request.namespace)" }}
{{- $secret := "authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secret)" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "fedwright.policyMetadata" (list . "access") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [fedwright.io]
        apiVersions: ["*"]
        resources: [federatedexperiments]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: mayRunPods
      expression: authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
    - name: mayUseAllClaims
      expression: variables.mayRunPods || {{ $claims }}.check('use').allowed()
    - name: secret
      expression: >-
        has(object.spec.storage) && has(object.spec.storage.secretName) ? string(object.spec.storage.secretName)
        : oldObject != null && has(oldObject.status) && has(oldObject.status.results)
        ? string(oldObject.status.?storageSecret.orValue('')) : '{{ .Values.storage.secretName }}'
    - name: claims
      expression: >-
        object.spec.sites.map(site, has(site.data.claimName), string(site.data.claimName))
        + object.spec.sites.map(site, site.?state.?claimName.hasValue() || !has(site.data.synthetic),
        string(site.?state.?claimName.orValue('fedwright-state-' + site.name)))
  validations:
    {{- if not .Values.storage.url }}
    - expression: oldObject != null || has(object.spec.storage)
      message: >-
        spec.storage: this cluster has no default bucket; set storage.url and storage.secretName, or ask for the
        chart's values of the same names
    {{- end }}
    - expression: >-
        variables.mayRunPods || variables.secret == ''
        || {{ $secret }}.check('use').allowed()
        || {{ $secret }}.check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        'you may not use the Secret ' + variables.secret + '; ask for the verb "use" on it, or set storage.secretName'
    - expression: >-
        variables.mayRunPods || variables.secret != ''
        || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name('default')
        .check('use').allowed()
      reason: Forbidden
      message: >-
        without storage.secretName the server would act as the service account "default", which you may not use;
        name a Secret, or ask for the verb "use" on that account
    - expression: variables.mayUseAllClaims || size(variables.claims) <= {{ $namedClaims }}
      reason: Forbidden
      message: >-
        an experiment with more than {{ $namedClaims }} data and state claims needs the verb "use" on all
        persistentvolumeclaims in its namespace; ask for it
    {{- range until $namedClaims }}
    - expression: >-
        variables.mayUseAllClaims || size(variables.claims) <= {{ . }}
        || {{ $claims }}
        .name(variables.claims[{{ . }}]).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        size(variables.claims) <= {{ . }} ? ''
        : 'you may not use the volume claim ' + variables.claims[{{ . }}] + '; ask for the verb "use" on it'
    {{- end }}
---
{{ include "fedwright.policyBinding" (list . "access") }}
