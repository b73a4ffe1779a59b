<sbml xmlns='http://www.sbml.org/sbml/level3/version2/core' level='3' version='2'><model id='m'>
<listOfCompartments><compartment id='cell' size='2' units='litre' constant='true'/></listOfCompartments>
<listOfSpecies><species id='A' compartment='cell' initialConcentration='3' substanceUnits='mole'/></listOfSpecies>
<listOfSpecies><species id='B' compartment='cell' initialAmount='0'/></listOfSpecies>
<listOfParameters><parameter id='k' value='100' constant='true'/></listOfParameters>
<listOfReactions><reaction id='r'><listOfReactants><speciesReference species='A' stoichiometry='1'/></listOfReactants><listOfProducts><speciesReference species='B' stoichiometry='2'/></listOfProducts><kineticLaw><math xmlns='http://www.w3.org/1998/Math/MathML'><apply><times/><ci>k</ci><ci>A</ci><ci>cell</ci></apply></math><listOfLocalParameters><localParameter id='k' value='1'/></listOfLocalParameters></kineticLaw></reaction></listOfReactions></model></sbml>
