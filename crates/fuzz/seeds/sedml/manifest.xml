<omexManifest xmlns="http://identifiers.org/combine.specifications/omex-manifest">
  <content location="m.xml" format="http://identifiers.org/combine.specifications/sbml" master="false"/>
  <content location="./changed.sedml" format="http://identifiers.org/combine.specifications/sed-ml" master="true"/>
</omexManifest>
