{{- /*
The operator mounts what an experiment names, so its author must be allowed the same. Whoever may create pods can
mount anything in the namespace already. Kubernetes affords an expression two questions to the authorizer and a policy
about 28, hence one validation for each claim, and a limit on claims that are granted one by one. A schedule's
runs are made by the operator, so its template is checked instead.
*/}}
{{- if ne (.Values.role | default "") "site" }}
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
        resources: [federatedexperiments, federatedschedules]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
    - name: not-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "fedwright.name" . }}'
  variables:
    - name: isSchedule
      expression: request.resource.resource == 'federatedschedules'
    - name: spec
      expression: "variables.isSchedule ? dyn(object).spec.template.spec : dyn(object).spec"
    - name: namedAccount
      expression: string(variables.spec.?server.?serviceAccountName.orValue(''))
    - name: mayRunPods
      expression: authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
    - name: mayUseAllClaims
      expression: variables.mayRunPods || {{ $claims }}.check('use').allowed()
    - name: secret
      expression: >-
        variables.spec.?storage.?secretName.hasValue() ? string(variables.spec.storage.secretName)
        : variables.namedAccount != '' ? ''
        : !variables.isSchedule && oldObject != null && dyn(oldObject).?status.?results.hasValue()
        && !has(dyn(oldObject).status.specDigest)
        ? string(dyn(oldObject).status.?storageSecret.orValue('')) : '{{ .Values.storage.secretName }}'
    - name: account
      expression: "variables.namedAccount == '' && variables.secret == '' ? 'default' : variables.namedAccount"
    - name: sites
      expression: variables.spec.sites.filter(site, !has(site.member))
    - name: claims
      expression: >-
        variables.sites.map(site, has(site.data.claimName), string(site.data.claimName))
        + variables.sites.map(site, site.?state.?claimName.hasValue() || !has(site.data.synthetic),
        string(site.?state.?claimName.orValue('fedwright-state-' + site.name)))
  validations:
    {{- if not .Values.storage.url }}
    - expression: (oldObject != null && !variables.isSchedule) || has(variables.spec.storage)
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
        variables.mayRunPods || variables.account == ''
        || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(variables.account)
        .check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        'the server would act as the service account ' + variables.account + ', which you may not use; ask for the'
        + ' verb "use" on it, or name a Secret in storage.secretName and no server.serviceAccountName'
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
{{- end }}
