# A composite action that fuzzes the kernels of the repository that uses it. kernels.yml beside it is
# a whole workflow to copy. See docs/scheduling.md.
name: kvassay
description: Fuzzes your kernels against a CPU reference, and keeps the findings from night to night

inputs:
  plugin:
    description: Your kernels, as `kvassay nightly --plugin` takes them
    required: true
  time:
    description: The seconds that the campaign may take
    default: "300"
  arguments:
    description: More arguments for `kvassay nightly`, one a line
    default: --skip=benchmarks
  name:
    description: Tells apart the states and the reports of several uses in one repository
    default: kernels
  mute:
    description: The id of a finding to mute before the campaign
  reason:
    description: Why that finding is muted
  drop:
    description: Something that earlier nights tested and that is gone for good

# Inputs reach the shell only as variables, so that no text in them is ever run.
runs:
  using: composite
  steps:
    - name: Plan the run
      id: plan
      shell: bash
      env:
        NAME: ${{ inputs.name }}
      run: '"$GITHUB_ACTION_PATH/step" plan'

    - name: Restore kvassay's wheel
      id: wheel
      if: ${{ steps.plan.outputs.wheel-key }}
      uses: actions/cache/restore@v5
      with:
        path: .kvassay/wheel
        key: ${{ steps.plan.outputs.wheel-key }}
    - name: Install kvassay
      if: ${{ steps.plan.outputs.wheel-key }}
      shell: bash
      run: '"$GITHUB_ACTION_PATH/step" install'
    - name: Save kvassay's wheel
      if: ${{ steps.plan.outputs.wheel-key && steps.wheel.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v5
      with:
        path: .kvassay/wheel
        key: ${{ steps.plan.outputs.wheel-key }}

    - name: Restore the last night's state
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.plan.outputs.folder }}/state
        key: kvassay-state/${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: kvassay-state/${{ inputs.name }}/
    - name: Run the campaign
      shell: bash
      env:
        NAME: ${{ inputs.name }}
        PLUGIN: ${{ inputs.plugin }}
        TIME: ${{ inputs.time }}
        ARGUMENTS: ${{ inputs.arguments }}
        MUTE: ${{ inputs.mute }}
        REASON: ${{ inputs.reason }}
        DROP: ${{ inputs.drop }}
      run: '"$GITHUB_ACTION_PATH/step" campaign'
    # A pull request's findings are its own, so only a night saves the state.
    - name: Save the state
      if: >-
        ${{ !cancelled() && steps.plan.outputs.is-night == 'true' &&
            hashFiles(format('{0}/report/summary.json', steps.plan.outputs.folder)) != '' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.plan.outputs.folder }}/state
        key: kvassay-state/${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}
    - name: Upload the report and the state
      if: ${{ !cancelled() && steps.plan.outputs.folder }}
      uses: actions/upload-artifact@v7
      with:
        name: kvassay-${{ inputs.name }}
        path: ${{ steps.plan.outputs.folder }}
        include-hidden-files: true
        overwrite: true
        retention-days: 14
