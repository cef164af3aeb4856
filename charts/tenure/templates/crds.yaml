{{- /* As templates they are upgraded with the chart. An annotation keeps them, and the records, at an uninstall. */}}
{{- range $path, $_ := .Files.Glob "files/*.yaml" }}
{{- if $.Values.controller.enabled }}
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
