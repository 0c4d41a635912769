# Pushing the tag vVERSION publishes the image, and then a release with the package.
# docs/reference/image.md lists the variable and the secrets that this reads.
name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  package:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 26
          package-manager-cache: false
      - name: Compare the tag with the package's version
        run: |
          version=$(node -p 'require("./package.json").version')
          [ "$GITHUB_REF_NAME" = "v$version" ] || { echo "The package is $version, so its tag is v$version." >&2; exit 1; }
      - name: Pack
        run: |
          npm ci --ignore-scripts
          npm pack
          sha256sum trueup-*.tgz > SHA256SUMS
      - uses: actions/upload-artifact@v7
        with:
          name: package
          path: |
            trueup-*.tgz
            SHA256SUMS
          if-no-files-found: error

  image:
    needs: [test, package]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    outputs:
      reference: ${{ steps.push.outputs.reference }}
    env:
      IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 26
          package-manager-cache: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Build
        run: |
          : "${IMAGE_REPOSITORY:?Set this variable of the repository to a name such as registry.example/trueup}"
          docker build --pull --tag "$IMAGE_REPOSITORY:${GITHUB_REF_NAME#v}" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
      - name: Check
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap buildah openssh-server
          image=$(sudo buildah pull --quiet "docker-daemon:$IMAGE_REPOSITORY:${GITHUB_REF_NAME#v}")
          sudo env "PATH=$PATH" "TRUEUP_IMAGE=$image" npm run test:image
      - name: Push
        id: push
        run: |
          image="$IMAGE_REPOSITORY:${GITHUB_REF_NAME#v}"
          printenv PASSWORD | docker login --username "$USERNAME" --password-stdin "${IMAGE_REPOSITORY%%/*}"
          docker push "$image"
          echo "reference=$(docker inspect --format '{{index .RepoDigests 0}}' "$image")" >> "$GITHUB_OUTPUT"
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}

  release:
    needs: image
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: package
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --notes "$NOTES" trueup-*.tgz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NOTES: 'The image is `${{ needs.image.outputs.reference }}`.'
