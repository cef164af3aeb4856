# `make generate` applies this to the schemas. It gives a condition's time the pattern that every other time has,
# which no marker can do, because the type of a condition belongs to Kubernetes.
/^ *lastTransitionTime:$/,/^ *format: date-time$/ s/^\( *\)format: date-time$/&\
\1pattern: ^\\d{4}-\\d\\d-\\d\\dT\\d\\d:\\d\\d:\\d\\d([.,]\\d+)?(Z|[+-]([01]\\d|2[0-4]):([0-5]\\d|60))$/
