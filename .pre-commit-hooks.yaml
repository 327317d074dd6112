- id: brokersync-validate
  name: brokersync validate
  description: Checks Service Catalog declarations. Set `args` to the folder that is synced.
  language: python
  entry: brokersync validate
  args: ["."]
  # The whole folder, since a duplicate or a kustomization involves files that did not change.
  pass_filenames: false
  always_run: true
