version: 2
project_name: tenure

builds:
  # On macOS it is the kubectl plugin: `run` and the controller's agents need Linux.
  - main: ./cmd/tenure
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/tenure/tenure/internal/cli.releaseVersion=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    files: [LICENSE, README.md]

checksum:
  name_template: checksums.txt

krews:
  - name: tenure
    skip_upload: true
    repository: {owner: tenure, name: krew-index}
    homepage: https://github.com/tenure/tenure
    short_description: Inspect leaders, evacuate zones, fence nodes
    description: >-
      Shows who holds each Lease and where, moves leaders out of an impaired zone,
      and operates the controller that fences dead nodes.

release:
  github: {owner: tenure, name: tenure}
  draft: true

changelog:
  disable: true
