# Whether to create the CRDs that the cluster lacks. With false, the chart holds only the roles that go with them.
createCRDs: true
