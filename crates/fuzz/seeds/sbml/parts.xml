<sbml xmlns='http://www.sbml.org/sbml/level3/version2/core' level='3' version='2'><model id='m'>
<listOfCompartments><compartment id='V' size='1'/></listOfCompartments>
<listOfSpecies><species id='S' compartment='V' initialAmount='0'/></listOfSpecies>
<listOfParameters><parameter id='clock' value='0'/></listOfParameters>
<listOfParameters><parameter id='k' value='1'/></listOfParameters>
<listOfInitialAssignments><initialAssignment metaid='override' symbol='k'><math xmlns='http://www.w3.org/1998/Math/MathML'><cn>3</cn></math></initialAssignment></listOfInitialAssignments>
<listOfRules><rateRule variable='clock'><math xmlns='http://www.w3.org/1998/Math/MathML'><cn>1</cn></math></rateRule></listOfRules>
<listOfPorts><port id='out' idRef='clock'/></listOfPorts>
<listOfReactions><reaction id='r'><listOfReactants></listOfReactants><listOfProducts><speciesReference species='S' stoichiometry='1'/></listOfProducts><kineticLaw><math xmlns='http://www.w3.org/1998/Math/MathML'><ci>k</ci></math></kineticLaw></reaction></listOfReactions></model></sbml>
