# From `cargo metadata`'s packages to a CycloneDX bill of materials.
def component: {
    type: (if .name == "hivebus" then "application" else "library" end),
    name,
    version,
    purl: "pkg:cargo/\(.name)@\(.version | @uri)",
    licenses: [{expression: (.license | gsub(" */ *"; " OR "))}]
};

{
    bomFormat: "CycloneDX",
    specVersion: "1.5",
    version: 1,
    metadata: {timestamp: $when, component: (.[] | select(.name == "hivebus") | component)},
    components: [.[] | select(.source) | component]
}
